/* Usage: polls LOOP SECONDS. One rank polls in vain for that long, in a loop of the kind that is named. */
#include "ledger.h"
#include <sched.h>

#define IGNORE MPI_STATUS_IGNORE
#define MANY 40

static MPI_Request pending[MANY], none = MPI_REQUEST_NULL, persistent[MANY], arrived;
static int flag, which, count, values[MANY + 1];

static void first_site(void) { CALL(MPI_Test(&pending[0], &flag, IGNORE)); }
static void second_site(void) { CALL(MPI_Test(&pending[1], &flag, IGNORE)); }

static void two_sites(void) { first_site(), second_site(), second_site(), second_site(); }
static void yields(void) { two_sites(), sched_yield(); }
static void naps(void) { two_sites(), usleep(100); }
static void sleeps(void) { two_sites(), usleep(5000); }

static void every_call(void) {
    two_sites();
    CALL(MPI_Testall(MANY, pending, &flag, MPI_STATUSES_IGNORE));
    CALL(MPI_Testany(MANY, pending, &which, &flag, IGNORE));
    CALL(MPI_Testsome(MANY, pending, &count, values, MPI_STATUSES_IGNORE));
    CALL(MPI_Request_get_status(pending[2], &flag, IGNORE));
    MPI_Message message;
    CALL(MPI_Improbe(MPI_ANY_SOURCE, 99, WORLD, &flag, &message, IGNORE));
}

static void changing_tags(void) {
    static int tag;
    CALL(MPI_Iprobe(0, 1000 + tag++ % 30000, WORLD, &flag, IGNORE));
}

/* Each of these calls succeeds, and each time finds what it found before. */
static void old_news(void) {
    CALL(MPI_Testany(1, &none, &which, &flag, IGNORE));
    CALL(MPI_Testsome(1, &none, &count, &which, MPI_STATUSES_IGNORE));
    CALL(MPI_Testall(1, &none, &flag, MPI_STATUSES_IGNORE));
    for (int i = 0; i < MANY; i++) CALL(MPI_Testall(1, &persistent[i], &flag, MPI_STATUSES_IGNORE));
    CALL(MPI_Request_get_status(arrived, &flag, IGNORE));
    CALL(MPI_Iprobe(0, 500, WORLD, &flag, IGNORE));
    two_sites();
}

static void send_to_self(int tag) {
    MPI_Request request;
    MOVES(4, 0, MPI_Isend(&tag, 1, MPI_INT, 0, tag, WORLD, &request));
    message(0, 4);
    WAIT(request);
}

int main(int argc, char **argv) {
    static const struct scenario loops[] = {
        SCENARIO(two_sites),  SCENARIO(yields),        SCENARIO(naps),     SCENARIO(sleeps),
        SCENARIO(every_call), SCENARIO(changing_tags), SCENARIO(old_news),
    };
    static int received[MANY + 3];
    MPI_Request unreceived;
    begin();
    for (int i = 0; i < MANY; i++) {
        MOVES(0, 4, MPI_Irecv(&received[i], 1, MPI_INT, 0, i, WORLD, &pending[i]));
        CALL(MPI_Recv_init(&received[MANY], 1, MPI_INT, 0, 200, WORLD, &persistent[i]));
    }
    MOVES(0, 4, MPI_Irecv(&received[MANY + 1], 1, MPI_INT, 0, 400, WORLD, &arrived));
    send_to_self(400);
    MOVES(4, 0, MPI_Isend(&values[MANY], 1, MPI_INT, 0, 500, WORLD, &unreceived));
    message(0, 4);

    for (double end = MPI_Wtime() + atof(argv[2]); MPI_Wtime() < end;) run_scenario(loops, COUNT(loops), argv[1]);

    /* A persistent request that was found inactive before must be seen to end each time that it is started. */
    for (int round = 0; round < 5; round++) {
        MOVES(0, 4, MPI_Start(&persistent[0]));
        send_to_self(200);
        for (int i = 0; i < 4; i++) POLL(MPI_Testall(1, &persistent[0], &done, MPI_STATUSES_IGNORE));
    }
    for (int i = 0; i < MANY; i++) {
        send_to_self(i);
        WAIT(pending[i]);
        CALL(MPI_Request_free(&persistent[i]));
    }
    MOVES(0, 4, MPI_Recv(&received[MANY + 2], 1, MPI_INT, 0, 500, WORLD, IGNORE));
    WAIT(unreceived);
    WAIT(arrived);
    end();
}
