// The library that ONNX Runtime loads in place of a provider written in Python.
//
// It forwards the creation of factories to Python. It also has the few functions that ONNX Runtime
// may call while the process exits, when there is no Python left to answer. It needs no header of
// either, since it only passes pointers on.

#include <stddef.h>

typedef void *CreateFactories(const char *name, const void *api_base, const void *logger,
                              void **factories, size_t room, size_t *count);

// Python sets this before it registers the library.
CreateFactories *epkit_create_factories;

void *CreateEpFactories(const char *name, const void *api_base, const void *logger,
                        void **factories, size_t room, size_t *count) {
    *count = 0;
    if (!epkit_create_factories) return NULL;
    return epkit_create_factories(name, api_base, logger, factories, room, count);
}

// Factories last as long as the process.
void *ReleaseEpFactory(void *factory) {
    (void)factory;
    return NULL;
}

// Python puts these just before each factory and each provider.
typedef struct {
    const char *name, *vendor, *version;
} Labels;

const char *epkit_name(const Labels *owner) { return owner[-1].name; }
const char *epkit_vendor(const Labels *owner) { return owner[-1].vendor; }
const char *epkit_version(const Labels *owner) { return owner[-1].version; }

// Release functions that leave the freeing to Python, or to the end of the process.
void epkit_keep_one(void *owner, void *item) { (void)owner, (void)item; }
void epkit_keep_many(void *owner, void **items, size_t count) {
    (void)owner, (void)items, (void)count;
}
