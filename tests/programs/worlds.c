/* worlds SCENARIO: jobs that are not one plain MPI_COMM_WORLD. */
#include "ledger.h"

static char *program, *prefix;

/* Two children in a row, each a world of its own with a rank 0. */
static void spawn(void) {
    MPI_Comm other;
    int value = 0;
    begin();
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        MPI_Recv(&value, 1, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
        for (int i = 0; i < value; i++) MPI_Barrier(WORLD);
        MPI_Comm_disconnect(&other);
        MPI_Finalize();
        memset(ledger, 0, sizeof ledger);
        return;
    }
    /* With a second argument, the children are started under that prefix. */
    char *words[] = {prefix, "-o", "run", program, "spawn", NULL}, **command = prefix ? words : words + 3;
    for (value = 1; value <= 2; value++) {
        if (value == 1) {
            CALL(MPI_Comm_spawn(*command, command + 1, 1, MPI_INFO_NULL, 0, WORLD, &other, MPI_ERRCODES_IGNORE));
        } else {
            CALL(MPI_Comm_spawn_multiple(1, command, (char **[]){command + 1}, (int[]){1}, (MPI_Info[]){MPI_INFO_NULL},
                                         0, WORLD, &other, MPI_ERRCODES_IGNORE));
        }
        MOVES(4, 0, MPI_Send(&value, 1, MPI_INT, 0, 0, other));
        CALL(MPI_Comm_disconnect(&other));
    }
    end();
}

static void session(void) {
#ifdef HAS_MPI_4
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    CALL(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session));
    CALL(MPI_Group_from_session_pset(session, "mpi://WORLD", &group));
    CALL(MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm));
    CALL(MPI_Group_free(&group));
    MPI_Comm_rank(comm, &rank);
    int value = rank;
    MOVES(4, 4, MPI_Sendrecv_replace(&value, 1, MPI_INT, 1 - rank, 0, 1 - rank, 0, comm, MPI_STATUS_IGNORE));
    message(1 - rank, 4);
    CHECK(value == 1 - rank);
    CALL(MPI_Comm_free(&comm));
    CALL(MPI_Session_finalize(&session));
#endif
}

/* Two ranks of one job meet again through a port. */
static void port(void) {
    char name[MPI_MAX_PORT_NAME];
    MPI_Comm comm;
    int value = 0;
    begin();
    if (rank == 0) {
        CALL(MPI_Open_port(MPI_INFO_NULL, name));
        CALL(MPI_Publish_name("test", MPI_INFO_NULL, name));
    }
    CALL(MPI_Barrier(WORLD));
    if (rank == 0) {
        CALL(MPI_Comm_accept(name, MPI_INFO_NULL, 0, MPI_COMM_SELF, &comm));
        CALL(MPI_Unpublish_name("test", MPI_INFO_NULL, name));
        CALL(MPI_Close_port(name));
    } else {
        CALL(MPI_Lookup_name("test", MPI_INFO_NULL, name));
        CALL(MPI_Comm_connect(name, MPI_INFO_NULL, 0, MPI_COMM_SELF, &comm));
    }
    MOVES(4, 4, MPI_Sendrecv_replace(&value, 1, MPI_INT, 0, 0, 0, 0, comm, MPI_STATUS_IGNORE));
    message(1 - rank, 4);
    CALL(MPI_Comm_disconnect(&comm));
    end();
}

/* Any collective that only some ranks add would take the place of these broadcasts. */
static void broadcasts(void) {
    begin();
    for (int root = 0; root < size; root++) {
        int value = rank == root ? 100 + root : 0;
        MPI_Bcast(&value, 1, MPI_INT, root, WORLD);
        CHECK(value == 100 + root);
    }
    end();
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {
        SCENARIO(spawn), SCENARIO(port), SCENARIO(session), SCENARIO(broadcasts),
    };
    program = argv[0], prefix = argv[2];
    run_scenario(scenarios, COUNT(scenarios), argv[1]);
}
