/* Serves a build of the kernels over standard input and output, for emulated.py. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "abi/runtime.h"

enum { LOOK_UP, BUILD_INFO, SUPPORTS, RUN };

typedef struct {
    void *data;
    int64_t size;
} Block;

static void *library;

static Block receive(void) {
    Block block;
    if (fread(&block.size, sizeof block.size, 1, stdin) != 1) exit(1);
    block.data = malloc((size_t)block.size + 1);
    if (fread(block.data, 1, (size_t)block.size, stdin) != (size_t)block.size) exit(1);
    return block;
}

static void send_back(Block block) {
    fwrite(block.data, 1, (size_t)block.size, stdout);
    free(block.data);
}

static void answer(int64_t request) {
    __typeof__(epkit_supports) *supports = dlsym(library, "epkit_supports");
    Block name = receive();
    int64_t result = request == LOOK_UP ? (intptr_t)dlsym(library, name.data) : supports(name.data);
    fwrite(&result, sizeof result, 1, stdout);
    free(name.data);
}

static void describe(void) {
    __typeof__(epkit_build_info) *build_info = dlsym(library, "epkit_build_info");
    BuildInfo info = build_info();
    fwrite(&info, sizeof info, 1, stdout);
}

static void run(void) {
    __typeof__(epkit_run) *run_table = dlsym(library, "epkit_run");
    Block table = receive(), counts = receive(), times = receive();
    int64_t threads = ((int64_t *)counts.data)[0], count = ((int64_t *)counts.data)[1];
    Block regions[count + 1];
    void *bases[count + 1];
    bases[0] = NULL;
    for (int64_t i = 1; i <= count; i++) bases[i] = (regions[i] = receive()).data;
    int32_t cancel = 0;
    Progress progress = {0};
    while (!progress.status && !run_table(table.data, table.size / 8, bases, (int)threads,
                                          (uintptr_t)&cancel, times.data, &progress)) {
    }
    fwrite(&progress, sizeof progress, 1, stdout);
    send_back(times);
    for (int64_t i = 1; i <= count; i++) send_back(regions[i]);
    free(table.data);
    free(counts.data);
}

int main(int count, char **arguments) {
    library = count == 2 ? dlopen(arguments[1], RTLD_NOW) : NULL;
    if (!library) return fprintf(stderr, "%s\n", dlerror()), 1;
    for (int64_t request; fread(&request, sizeof request, 1, stdin) == 1; fflush(stdout)) {
        if (request == RUN) run();
        else if (request == BUILD_INFO) describe();
        else answer(request);
    }
    return 0;
}
