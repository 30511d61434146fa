/* One direction of an LSTM with 8-bit weights, which quantizes its input and each state. */
#pragma once
#include "abi/integers.h"

/* The kernel fills each product's operands, zero point and input scale before it runs it. Both give
 * floats, as [row][gate][unit]. */
typedef struct {
    IntegerProductArgs of_input; /* for all steps at once, with the biases */
    IntegerProductArgs of_state;
    Ref input;    /* [step][row][feature] */
    Ref lengths;  /* optional, an int32 for each row */
    Ref state;    /* [row][unit], as is the next: initial on entry, final on exit */
    Ref memory;   /* the cell state */
    Ref sequence; /* optional: [step][row][unit], with its rows `sequence_stride` apart */
    int64_t sequence_stride;
    int64_t steps;
    int64_t rows;
    int64_t features;
    int64_t units;
    int64_t is_backward;
} QuantizedLstmArgs;

Status epkit_quantized_lstm(const QuantizedLstmArgs *args, Run *run);
