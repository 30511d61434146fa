#pragma once

/* Before a loop in which no trip reads what another writes. clang checks that at run time. */
#if defined(__clang__)
#define INDEPENDENT
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif
