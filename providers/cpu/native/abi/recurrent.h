/* The steps of an RNN, a GRU or an LSTM with the usual activations. */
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
} RecurrentArgs;

Status epkit_recurrent(const RecurrentArgs *args, Run *run);
