/* Walking the lines of [outer][length][inner], for the kernels that work along them. */
#pragma once
#include "abi/rows.h"
#include "runtime/run.h"

enum { BAND = 512, LONGEST_TURNED_BYTES = 256 };

/* At most BAND adjacent lines. The elements of each lie `pitch` apart, in the target too. */
typedef struct {
    const void *source;
    void *target;
    int64_t length, pitch, width;
} Band;

/* Dense rows, one after another. */
typedef struct {
    const void *source;
    void *target;
    int64_t length, count;
} Rows;

typedef struct {
    const void *args;
    void (*rows)(const void *args, const Rows *rows);
    void (*band)(const void *args, const Band *band);
    int64_t input_size, output_size;
    bool keeps_length; /* or else a line gives one element */
    /* Rows of up to so many bytes are turned into bands, whose vectors are full. */
    int64_t turned_bytes;
    double nanoseconds; /* for each element */
} LineWork;

Status run_lines(Run *run, const LinesArgs *lines, const LineWork *work);
