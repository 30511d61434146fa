/* The steps of an RNN, a GRU or an LSTM. */
#pragma once
#include "abi/common.h"

typedef enum { CELL_RNN, CELL_GRU, CELL_GRU_RESET_FIRST, CELL_LSTM } CellKind;

typedef struct {
    Ref inputs;   /* [direction][step][row][gate][unit]: already multiplied, with their biases */
    Ref weights;  /* for each direction and each vector of units, a packed [unit][gate][lane] */
    Ref bias;     /* [direction][unit]: a GRU's, inside its reset gate */
    Ref lengths;  /* optional, an int32 for each row */
    Ref state;    /* [direction][row][unit], as are the next two: initial on entry, final on exit */
    Ref memory;   /* an LSTM's cell state */
    Ref spare;    /* room for two more of those */
    Ref sequence; /* optional: [step][row][direction][unit] */
    int64_t kind;
    int64_t steps;
    int64_t rows;
    int64_t units;
    int64_t directions;
    int64_t last_is_backward;
    /* Unless `is_custom`, the activations are the usual ones and the rest is not read. */
    int64_t is_custom;
    Ref peepholes; /* optional: [direction][input, output, forget][unit] */
    int64_t forgets_as_it_admits;
    Unary activations[3];
    double clip;
} RecurrentArgs;

Status epkit_recurrent(const RecurrentArgs *args, Run *run);
