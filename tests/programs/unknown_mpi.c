/* With -DLIBRARY, an MPI of an ABI that nobody knows. Without, a program that uses it. */
#include <stdio.h>
#include <string.h>

#ifdef LIBRARY
int PMPI_Init(int *argc, char ***argv) { return 0; }
int PMPI_Finalize(void) { return 0; }
int PMPI_Get_library_version(char *text, int *length) { return *length = strlen(strcpy(text, "Homemade 1.0")), 0; }
int PMPI_Send(const char *text, int count, int type, int to, int tag, int comm) {
    return printf("%s %d %d %d %d %d\n", text, count, type, to, tag, comm) < 0;
}
#define ALIAS(name) __typeof__(P##name) name __attribute__((weak, alias("P" #name)))
ALIAS(MPI_Init);
ALIAS(MPI_Finalize);
ALIAS(MPI_Get_library_version);
ALIAS(MPI_Send);
#else
int MPI_Init(int *, char ***), MPI_Send(const char *, int, int, int, int, int), MPI_Finalize(void);
int main(void) { return MPI_Init(NULL, NULL) || MPI_Send("sent", 1, 2, 3, 4, 5) || MPI_Finalize(); }
#endif
