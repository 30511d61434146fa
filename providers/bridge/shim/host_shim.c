// What a plugin may still use while the process exits, when there is no Python left.

#include <stdlib.h>

void **epkit_lasting_table(size_t slots) { return calloc(slots, sizeof(void *)); }

// It stands in for any entry that only releases or logs. The arguments are the caller's to remove.
void *epkit_idle(void) { return NULL; }
