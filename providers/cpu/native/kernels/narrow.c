#include <string.h>

#include "abi/products.h"
#include "kernels/convert.h"

enum { STRETCH = 1024 };

Status epkit_narrow(const NarrowArgs *args, Run *run) {
    const float *input = at(run, args->input);
    uint16_t *output = at(run, args->output);
    bool is_exact = true;
    for (int64_t first = 0; first < args->count && is_exact; first += STRETCH) {
        const int64_t count = min_of(STRETCH, args->count - first);
        float again[STRETCH];
        convert(TYPE_FLOAT32, (ElementType)args->type, input + first, output + first, count);
        convert((ElementType)args->type, TYPE_FLOAT32, output + first, again, count);
        is_exact = !memcmp(again, input + first, (size_t)count * sizeof(float));
    }
    *(uint8_t *)at(run, args->is_exact) = is_exact;
    return STATUS_OK;
}
