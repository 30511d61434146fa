/* A huge page comes ten times sooner than its small pages, or six times later on a virtual machine
 * that has given it back to its host. Only trying tells which. */
#include "abi/pages.h"

#include "runtime/system.h"

enum {
    SMALL_PAGE = 4096,
    HUGE_PAGE = 1 << 21,
    SLOW_NANOSECONDS = 1000000,
};

static void touch(uintptr_t address) { __atomic_fetch_or((char *)address, 0, __ATOMIC_RELAXED); }

static bool are_huge_ones_quick(const Pages *pages) {
    return !__atomic_load_n(&pages->are_slow, __ATOMIC_RELAXED);
}

/* The next page, or 0 if it would pass `end`. */
static uintptr_t take_page(Pages *pages, uintptr_t end) {
    uintptr_t page = __atomic_load_n(&pages->next, __ATOMIC_RELAXED);
    while (page + HUGE_PAGE <= end) {
        if (__atomic_compare_exchange_n(&pages->next, &page, page + HUGE_PAGE, false,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            return page;
    }
    return 0;
}

static void back_huge(Pages *pages, uintptr_t page) {
    prefer_huge_pages((void *)page, HUGE_PAGE);
    int64_t start = clock_nanoseconds();
    touch(page);
    if (clock_nanoseconds() - start > SLOW_NANOSECONDS)
        __atomic_store_n(&pages->are_slow, 1, __ATOMIC_RELAXED);
}

int epkit_back_huge(Pages *pages, uintptr_t end) {
    for (uintptr_t page; are_huge_ones_quick(pages) && (page = take_page(pages, end));)
        back_huge(pages, page);
    return are_huge_ones_quick(pages);
}

void epkit_back_ahead(Pages *pages) {
    uintptr_t page;
    while ((page = take_page(pages, __atomic_load_n(&pages->ahead, __ATOMIC_RELAXED)))) {
        if (are_huge_ones_quick(pages)) back_huge(pages, page);
        for (int offset = 0; offset < HUGE_PAGE; offset += SMALL_PAGE) touch(page + offset);
    }
}
