/* Probing a KeyTable. */
#pragma once
#include "abi/keys.h"
#include "runtime/run.h"

typedef struct {
    const KeySlot *slots;
    uint64_t multiplier;
    int shift;
    int64_t vacant;
} Table;

INLINE Table open_table(const Run *run, const KeyTable *table) {
    return (Table){at(run, table->slots), (uint64_t)table->multiplier, (int)table->shift,
                   table->vacant};
}

INLINE const KeySlot *home_of(const Table *table, int64_t key) {
    return table->slots + ((uint64_t)key * table->multiplier >> table->shift);
}

INLINE int64_t value_of(const Table *table, int64_t key) {
    const KeySlot *slot = home_of(table, key);
    while (slot->key != key && slot->key != table->vacant) slot++;
    return slot->value;
}
