/* The calls that make small objects or work on local data, and sessions beside MPI_Init. Two ranks. */
#include "../ledger.h"

static int out[16], in[16];
static MPI_Info info;
static MPI_Request request;

static void add_nothing(void *from, void *to, count_t *count, MPI_Datatype *type) {}
static int query(void *state, MPI_Status *status) { return MPI_Status_set_cancelled(status, 0); }
static int release(void *state) { return MPI_SUCCESS; }
static int cancel(void *state, int complete) { return MPI_SUCCESS; }

static void callbacks(void) {
    MPI_Op op;
    CALL(SIZED(MPI_Op_create)(add_nothing, 1, &op));
    MOVES(8, 8, MPI_Allreduce(out, in, 2, MPI_INT, op, WORLD));
    CALL(SIZED(MPI_Reduce_local)(out, in, 2, MPI_INT, op));
    CALL(MPI_Op_free(&op));
    CALL(MPI_Grequest_start(query, release, cancel, NULL, &request));
    CALL(MPI_Grequest_complete(request));
    WAIT(request);
    CALL(MPI_Irecv(in, 1, MPI_INT, next, 99, WORLD, &request));
    CALL(MPI_Cancel(&request));
    WAIT(request);
    CALL(MPI_Pcontrol(1));
}

static void packing(void) {
    char packed[64];
    count_t place = 0;
#ifdef LARGE
    MPI_Count external = 0;
#else
    MPI_Aint external = 0;
#endif
    CALL(SIZED(MPI_Pack)(out, 2, MPI_INT, packed, 64, &place, WORLD));
    place = 0;
    CALL(SIZED(MPI_Unpack)(packed, 64, &place, in, 2, MPI_INT, WORLD));
    CALL(SIZED(MPI_Pack_external)("external32", out, 2, MPI_INT, packed, 64, &external));
    external = 0;
    CALL(SIZED(MPI_Unpack_external)("external32", packed, 64, &external, in, 2, MPI_INT));
}

/* These need no commit. */
#define FORTRAN_TYPE(bytes, function, ...)                                                          \
    CALL(function(__VA_ARGS__, &type));                                                             \
    MOVES(bytes, bytes, MPI_Sendrecv_replace(in, 1, type, next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE)); \
    message(next, bytes)

static void fortran_types(void) {
    MPI_Datatype type;
    FORTRAN_TYPE(4, MPI_Type_create_f90_integer, 9);
    FORTRAN_TYPE(8, MPI_Type_create_f90_real, 15, MPI_UNDEFINED);
    FORTRAN_TYPE(16, MPI_Type_create_f90_complex, 15, MPI_UNDEFINED);
}

#define INFO(call) \
    CALL(call);    \
    CALL(MPI_Info_free(&info))
#define KEY(Object, OBJECT)                                                                               \
    CALL(MPI_##Object##_create_keyval(MPI_##OBJECT##_NULL_COPY_FN, MPI_##OBJECT##_NULL_DELETE_FN, &key, NULL)); \
    CALL(MPI_##Object##_free_keyval(&key))
#define HANDLER(Object)                                                                    \
    CALL(MPI_##Object##_create_errhandler((MPI_##Object##_errhandler_function *)abort, &handler)); \
    CALL(MPI_Errhandler_free(&handler))

static void small_objects(void) {
    int key;
    MPI_Errhandler handler;
    INFO(MPI_Info_create(&info));
    INFO(MPI_Info_dup(MPI_INFO_ENV, &info));
    INFO(MPI_Comm_get_info(WORLD, &info));
    KEY(Comm, COMM);
    KEY(Type, TYPE);
    KEY(Win, WIN);
    HANDLER(Comm);
    HANDLER(Win);
    HANDLER(File);
#ifdef HAS_MPI_4
    HANDLER(Session);
    INFO(MPI_Info_create_env(0, NULL, &info));
#endif
#ifdef HAS_MPI_4_1
    INFO(MPI_Get_hw_resource_info(&info));
#endif
}

static void session(void) {
#ifdef HAS_MPI_4
    MPI_Session session;
    MPI_Group world, own, other;
    MPI_Comm comms[2];
    /* Open MPI 5 calls the handler even when MPI_Session_get_pset_info succeeds. */
    CALL(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    INFO(MPI_Session_get_info(session, &info));
    INFO(MPI_Session_get_pset_info(session, "mpi://WORLD", &info));
    CALL(MPI_Group_from_session_pset(session, "mpi://WORLD", &world));
    CALL(MPI_Group_incl(world, 1, &rank, &own));
    CALL(MPI_Group_incl(world, 1, &next, &other));
    CALL(MPI_Comm_create_from_group(world, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comms[0]));
    CALL(MPI_Intercomm_create_from_groups(own, 0, other, 0, "both", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comms[1]));
    for (int i = 0; i < 2; i++) {
        int peer = i ? 0 : next;
        MOVES(4, 4, MPI_Sendrecv_replace(in, 1, MPI_INT, peer, 0, peer, 0, comms[i], MPI_STATUS_IGNORE));
        message(next, 4);
        CALL(MPI_Comm_free(&comms[i]));
    }
    CALL(MPI_Group_free(&other));
    CALL(MPI_Group_free(&own));
    CALL(MPI_Group_free(&world));
#ifdef HAS_MPI_4_1
    static char space[4096];
    void *detached;
    count_t detached_size;
    CALL(SIZED(MPI_Session_attach_buffer)(session, space, sizeof space));
    CALL(MPI_Session_flush_buffer(session));
    CALL(MPI_Session_iflush_buffer(session, &request));
    WAIT(request);
    CALL(SIZED(MPI_Session_detach_buffer)(session, &detached, &detached_size));
#endif
    CALL(MPI_Session_finalize(&session));
    CALL(MPI_Barrier(WORLD));
#endif
}

int main(void) {
    begin_threaded();
    callbacks();
    packing();
    fortran_types();
    small_objects();
    session();
    end();
}
