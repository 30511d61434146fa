/* Wine 8 lacks this library, which everything built by a recent Rust loads: tokenizers, for one. */
#include <stddef.h>

unsigned char SystemFunction036(void *bytes, unsigned count); /* RtlGenRandom */

__declspec(dllexport) int ProcessPrng(void *bytes, size_t count) {
    return SystemFunction036(bytes, count);
}
