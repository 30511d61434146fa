#include "abi/indices.h"
#include "kernels/elements.h"

Status epkit_index_range(const IndexRangeArgs *args, Run *run) {
    const IndexRangeArgs range = *args;
    const ElementType type = range.type == TYPE_INT32 ? TYPE_INT32 : TYPE_INT64;
    void *output = at(run, range.output);
    for (int64_t i = 0; i < range.count; i++)
        put_integer(type, output, i, (uint64_t)range.start + (uint64_t)i * (uint64_t)range.step);
    return STATUS_OK;
}
