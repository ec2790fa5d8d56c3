/* What a sampler could break. Each scenario checks that the program sees none of it. */
#include "work.h"
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

static char **arguments;
static volatile sig_atomic_t handled;

static void count(int signal) { handled += signal > 0; }
APART void work(double seconds) { BURN(seconds); }

/* Nearly all of this CPU time is spent in the kernel, on the way into or out of a sleep. */
static void sleeps(void) {
    static struct pollfd many[500];
    struct timespec moment = {0, 1000};
    int ends[2], watcher = epoll_create1(0);
    struct epoll_event event;
    CHECK(!pipe(ends));
    for (int i = 0; i < COUNT(many); i++) many[i] = (struct pollfd){ends[0], POLLIN, 0};
    start();
    for (double end = cpu_seconds() + 0.4; cpu_seconds() < end;) {
        for (int i = 0; i < 20; i++) CHECK(ppoll(many, COUNT(many), &moment, NULL) == 0);
        CHECK(!nanosleep(&moment, NULL) && !select(0, NULL, NULL, NULL, &(struct timeval){0, 1}));
        CHECK(!epoll_wait(watcher, &event, 1, 0));
    }
    for (int i = 0; i < 200; i++) {
        errno = 1234;
        for (long turn = 0; turn < 1000000; turn++) __asm__ volatile("" : "+r"(turn) : : "memory");
        CHECK(errno == 1234);
    }
}

static void own_profiler(void) {
    struct sigaction after;
    signal(SIGPROF, count);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL);
    start();
    int before = handled;
    work(0.3);
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    CHECK(handled - before >= 5 && handled - before <= 20);
    CHECK(!sigaction(SIGPROF, NULL, &after) && after.sa_handler == count);
}

static void blocks_all(void) {
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    start();
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    work(0.1);
    CHECK(ppoll(NULL, 0, &(struct timespec){0, 1000}, &none) == 0);
    work(0.1);
    CHECK(sigtimedwait(&all, NULL, &(struct timespec){0, 1000}) < 0 && errno == EAGAIN);
}

static void expect_own_urgent_signal(void) {
    work(0.1);
    CHECK(!handled);
    raise(SIGURG);
    CHECK(handled == 1);
}

static void takes_signal_first(void) {
    signal(SIGURG, count);
    start();
    expect_own_urgent_signal();
}

static void takes_signal_later(void) {
    start();
    work(0.1);
    CHECK(signal(SIGURG, count) == SIG_DFL);
    expect_own_urgent_signal();
}

static void die(int signal) { _exit(100 + signal); }

/* As PETSc does. */
static void handles_everything(void) {
    struct sigaction seen;
    for (int number = 1; number < 32; number++)
        if (number != SIGCHLD) signal(number, die);
    start();
    for (int number = 1; number < 32; number++)
        if (number != SIGCHLD) signal(number, die);
    work(0.2);
    CHECK(!sigaction(SIGURG, NULL, &seen) && seen.sa_handler == die);
}

static char small_stack[16 << 10];

static void inspect(int signal, siginfo_t *info, void *context) {
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    CHECK(sigismember(&mask, SIGURG) && sigismember(&mask, SIGUSR1) && !sigismember(&mask, SIGUSR2));
    CHECK((char *)&mask > small_stack && (char *)&mask < small_stack + sizeof small_stack);
    handled += info->si_value.sival_int;
}

/* The program's own timer sends the signal, to a handler with every flag. */
static void own_timer(void) {
    struct sigaction action = {.sa_sigaction = inspect, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGURG, .sigev_value = {42}};
    timer_t timer;
    sigaddset(&action.sa_mask, SIGUSR1);
    CHECK(!sigaltstack(&(stack_t){.ss_sp = small_stack, .ss_size = sizeof small_stack}, NULL));
    CHECK(!sigaction(SIGURG, &action, NULL) && !timer_create(CLOCK_MONOTONIC, &event, &timer));
    sigset_t urgent;
    sigemptyset(&urgent), sigaddset(&urgent, SIGURG);
    /* MPI's threads inherit the block, so the signal can only go to this one. */
    pthread_sigmask(SIG_BLOCK, &urgent, NULL);
    start();
    pthread_sigmask(SIG_UNBLOCK, &urgent, NULL);
    work(0.1);
    timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1000}}, NULL);
    while (!handled) usleep(1000);
    work(0.1);
    raise(SIGURG);
    CHECK(handled == 42 && !sigaction(SIGURG, NULL, &action) && action.sa_handler == SIG_DFL);
}

static sigset_t block_urgent_and_work(void) {
    sigset_t urgent, seen;
    sigemptyset(&urgent), sigaddset(&urgent, SIGURG);
    sigprocmask(SIG_BLOCK, &urgent, NULL);
    start();
    work(0.2);
    CHECK(!sigprocmask(SIG_BLOCK, NULL, &seen) && sigismember(&seen, SIGURG));
    return urgent;
}

static void *wait_late(void *urgent) {
    siginfo_t info;
    usleep(50000);
    CHECK(sigwaitinfo(urgent, &info) == SIGURG && info.si_code == SI_USER && info.si_pid == getpid());
    return NULL;
}

static void by_sigwait(void) {
    sigset_t urgent = block_urgent_and_work();
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, wait_late, &urgent) && !kill(getpid(), SIGURG));
    pthread_join(thread, NULL);
    CHECK(sigtimedwait(&urgent, NULL, &(struct timespec){0}) < 0);
}

static void by_signalfd(void) {
    sigset_t urgent = block_urgent_and_work();
    struct signalfd_siginfo info;
    int descriptor = signalfd(-1, &urgent, SFD_NONBLOCK);
    CHECK(read(descriptor, &info, sizeof info) < 0 && !raise(SIGURG));
    CHECK(read(descriptor, &info, sizeof info) > 0 && info.ssi_signo == SIGURG && info.ssi_code == SI_TKILL);
    CHECK(read(descriptor, &info, sizeof info) < 0);
}

static void by_unblocking(void) {
    signal(SIGURG, count);
    sigset_t urgent = block_urgent_and_work();
    CHECK(!raise(SIGURG) && !handled && !sigprocmask(SIG_UNBLOCK, &urgent, NULL) && handled == 1);
}

static void *nothing(void *none) { return none; }

static void children(void) {
    start();
    for (int i = 0; i < 10; i++) {
        int status;
        pthread_t thread;
        work(0.02);
        if (!fork()) {
            signal(SIGURG, SIG_DFL);
            CHECK(!pthread_create(&thread, NULL, nothing, NULL) && !pthread_join(thread, NULL));
            _exit(0);
        }
        CHECK(wait(&status) > 0 && status == 0 && system("true") == 0);
    }
}

static void unloads(void) {
    start();
    for (int i = 0; i < 30; i++) {
        void *library = dlopen(arguments[2], RTLD_NOW);
        CHECK(library);
        ((void (*)(double))dlsym(library, "plugin_work"))(i ? 0.002 : 0.3);
        CHECK(!dlclose(library) && !dlopen(arguments[2], RTLD_NOW | RTLD_NOLOAD));
    }
}

static void briefly(void) { work(0.1); }
static void on_signal(int signal) { work(0.1 * (signal > 0)); }

static void *on_small_stack(void *none) {
    briefly();
    return none;
}

static void other_stacks(void) {
    static char memory[32 << 10];
    ucontext_t main_context, coroutine;
    pthread_attr_t small;
    pthread_t thread;
    start();
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = memory, .ss_size = sizeof memory};
    coroutine.uc_link = &main_context;
    makecontext(&coroutine, briefly, 0);
    swapcontext(&main_context, &coroutine);
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN + (16 << 10));
    CHECK(!pthread_create(&thread, &small, on_small_stack, NULL) && !pthread_join(thread, NULL));
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
}

/* Puts a pipe with one byte in it in the place of every high descriptor. Nobody else may read it. */
static void reuses_descriptors(void) {
    int ends[2];
    char byte;
    start();
    CHECK(!pipe2(ends, O_NONBLOCK) && write(ends[1], "x", 1) == 1);
    for (int descriptor = 500; descriptor < 1100; descriptor++)
        if (fcntl(descriptor, F_GETFD) >= 0) dup2(ends[0], descriptor);
    MPI_Barrier(WORLD);
    work(0.3);
    CHECK(read(ends[0], &byte, 1) == 1);
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {
        SCENARIO(sleeps),   SCENARIO(own_profiler), SCENARIO(blocks_all),   SCENARIO(takes_signal_first),
        SCENARIO(children), SCENARIO(unloads),      SCENARIO(other_stacks), SCENARIO(takes_signal_later),
        SCENARIO(reuses_descriptors), SCENARIO(handles_everything), SCENARIO(own_timer), SCENARIO(by_sigwait),
        SCENARIO(by_signalfd), SCENARIO(by_unblocking),
    };
    arguments = argv;
    run_scenario(scenarios, COUNT(scenarios), argc > 1 ? argv[1] : NULL);
    MPI_Finalize();
}
