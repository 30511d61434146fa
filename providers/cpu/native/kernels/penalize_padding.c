#include "abi/tokens.h"
#include "runtime/run.h"

Status epkit_penalize_padding(const PenalizePaddingArgs *args, Run *run) {
    const int32_t *starts = at(run, args->starts), *ends = at(run, args->ends);
    float *output = at(run, args->output), penalty = (float)args->penalty;
    for (int64_t batch = 0; batch < args->batches; batch++, output += args->keys) {
        int64_t start = starts ? starts[batch] : 0, end = ends[batch];
        for (int64_t key = 0; key < args->keys; key++)
            output[key] = start <= key && key < end ? 0.0f : penalty;
    }
    return STATUS_OK;
}
