/* Having the system back fresh memory before it is used. */
#pragma once
#include "abi/common.h"

typedef struct {
    uintptr_t next;   /* the first huge page that nobody has taken up */
    uintptr_t ahead;  /* how far `epkit_back_ahead` goes. It may be lowered meanwhile */
    int64_t are_slow; /* huge ones, once one has been */
} Pages;

/* Takes huge pages up to `end`, while they come sooner than small ones would. Returns 1 if they
 * still do. It changes no byte, so other threads may be writing there. */
int epkit_back_huge(Pages *pages, uintptr_t end);

/* The same up to `ahead`, with small pages where huge ones are slow. */
void epkit_back_ahead(Pages *pages);
