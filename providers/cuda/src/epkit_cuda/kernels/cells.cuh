// One step of one unit of an RNN, a GRU or an LSTM. A step has one phase for
// each product with the recurrent weights that must wait for the one before.
// `advance` gives the unit's element of the next phase's vector.
#pragma once

#include "formulas.cuh"

struct alignas(8) UnitState {
  float hidden, memory;
};

// Both have their biases. The activations are told the direction.
template <int Gates> struct GateTerms {
  float given[Gates], recalled[Gates];
  float peepholes[3];
  bool has_peepholes, is_second_direction;
  int phase;

  __device__ float sum(int gate) const { return given[gate] + recalled[gate]; }
};

struct Rnn {
  static constexpr int GATES = 1, PHASES = 1;

  template <class F>
  __device__ static float advance(const GateTerms<GATES> &x, UnitState &state,
                                  F f) {
    return state.hidden = f(x.sum(0), x.is_second_direction);
  }
};

template <bool LinearBeforeReset> struct Gru {
  static constexpr int GATES = 3, PHASES = LinearBeforeReset ? 1 : 2;

  template <class F, class G>
  __device__ static float advance(const GateTerms<GATES> &x, UnitState &state,
                                  F f, G g) {
    float &update = state.memory, recalled = x.recalled[2];
    if (x.phase == 0) {
      update = f(x.sum(0), x.is_second_direction);
      const float reset = f(x.sum(1), x.is_second_direction);
      if (!LinearBeforeReset)
        return reset * state.hidden;
      recalled *= reset;
    }
    const float candidate = g(x.given[2] + recalled, x.is_second_direction);
    return state.hidden = (1 - update) * candidate + update * state.hidden;
  }
};

template <bool ForgetsAsItAdmits> struct Lstm {
  static constexpr int GATES = 4, PHASES = 1;

  template <class F, class G, class H>
  __device__ static float advance(const GateTerms<GATES> &x, UnitState &state,
                                  F f, G g, H h) {
    const auto gate = [&](int i) {
      const float seen = x.has_peepholes ? x.peepholes[i] * state.memory : -0.f;
      return f(x.sum(i) + seen, x.is_second_direction);
    };
    const float admit = gate(0), keep = ForgetsAsItAdmits ? 1 - admit : gate(2);
    state.memory =
        keep * state.memory + admit * g(x.sum(3), x.is_second_direction);
    return state.hidden = gate(1) * h(state.memory, x.is_second_direction);
  }
};
