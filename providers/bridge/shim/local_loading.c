// Keeps the libraries that a plugin loads out of the process's global scope.
//
// Every library that is loaded later binds to that scope first. So a C++ runtime or a protobuf that
// a plugin puts there takes the place of the one that the next Python extension was built for.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// It must compile to a jump, since the loader searches the run path of whoever called it.
static void *open_locally(const char *file, int mode) { return dlopen(file, mode & ~RTLD_GLOBAL); }

// Whether the loader made this page read-only after it had filled it.
static int is_sealed(struct dl_phdr_info *library, size_t size, void *page) {
    (void)size;
    Elf64_Addr first = (Elf64_Addr)page, mask = -(Elf64_Addr)getpagesize();
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const Elf64_Phdr *part = &library->dlpi_phdr[i];
        Elf64_Addr start = library->dlpi_addr + part->p_vaddr, end = start + part->p_memsz;
        if (part->p_type == PT_GNU_RELRO && (start & mask) <= first && first < (end & mask))
            return true;
    }
    return false;
}

static bool redirect(void **slot) {
    size_t size = getpagesize();
    void *page = (void *)((Elf64_Addr)slot & -size);
    bool sealed = dl_iterate_phdr(is_sealed, page);
    if (mprotect(page, size, PROT_READ | PROT_WRITE)) return false;
    *slot = (void *)open_locally;
    return !sealed || !mprotect(page, size, PROT_READ);
}

static Elf64_Xword number_of(const struct link_map *library, Elf64_Sxword tag) {
    for (const Elf64_Dyn *entry = library->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag) return entry->d_un.d_val;
    return 0;
}

// Some loaders turn these offsets into addresses, and some do not.
static const void *table_of(const struct link_map *library, Elf64_Sxword tag) {
    Elf64_Addr place = number_of(library, tag);
    return (const void *)(place < library->l_addr ? library->l_addr + place : place);
}

static bool redirect_among(const struct link_map *library, Elf64_Sxword tag, Elf64_Sxword size) {
    const Elf64_Rela *relocations = table_of(library, tag);
    const Elf64_Sym *symbols = table_of(library, DT_SYMTAB);
    const char *names = table_of(library, DT_STRTAB);
    for (size_t i = 0; i < number_of(library, size) / sizeof *relocations; i++) {
        const char *name = names + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name;
        void **slot = (void **)(library->l_addr + relocations[i].r_offset);
        if (!strcmp(name, "dlopen") && !redirect(slot)) return false;
    }
    return true;
}

// From now on, the library's own calls of dlopen ignore RTLD_GLOBAL. False if that failed.
bool epkit_keep_loads_local(void *handle) {
    struct link_map *library;
    return !dlinfo(handle, RTLD_DI_LINKMAP, &library) &&
           redirect_among(library, DT_JMPREL, DT_PLTRELSZ) &&
           redirect_among(library, DT_RELA, DT_RELASZ);
}
