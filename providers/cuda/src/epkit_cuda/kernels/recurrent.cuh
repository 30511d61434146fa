// All the steps of a recurrent layer in one launch. A warp takes one unit, and
// keeps that unit's weights in registers from step to step. The blocks post
// their units' new states to each other, for a tile of the batch at a time.
#pragma once

#include "cells.cuh"
#include "crew.cuh"

constexpr int UNITS_OF_A_BLOCK = 8, MOST_COLUMNS_OF_A_LANE = 32;

// Null data stands for a tensor that the node lacks.
template <class T> struct Timed {
  T *data;
  Index strides[4];

  __device__ T &at(Index time, int direction, Index row, int unit) const {
    return data[time * strides[0] + direction * strides[1] + row * strides[2] +
                unit * strides[3]];
  }
};

// What lasts from step to step, as [directions, tiles, Units, Rows].
template <int Units, int Rows> struct Slots {
  float *states; // a UnitState each
  // Two sets, for even and odd turns. Nobody can post for the turn after next
  // until all have posted for the next, and so have read what it replaces.
  Letter *letters;
  Index directions, tiles;

  __device__ Index count() const { return directions * tiles * Units * Rows; }
  __device__ Index first(int direction, Index tile) const {
    return (direction * tiles + tile) * Units * Rows;
  }
  __device__ UnitState &state(Index slot) const {
    return reinterpret_cast<UnitState *>(states)[slot];
  }
  __device__ Letter *boxes(unsigned turn) const {
    return letters + turn % 2 * count();
  }
};

template <class T, int Units, int Rows> struct Recurrence {
  Slots<Units, Rows> slots;
  int *roll;
  const int *lengths;
  Timed<T> last_hidden, last_memory;
  Index steps, batch;

  __device__ Index length(Index row) const {
    return row >= batch ? 0 : lengths ? lengths[row] : steps;
  }

  __device__ void finish(int direction, Index row, int unit,
                         UnitState s) const {
    if (last_hidden.data)
      last_hidden.at(0, direction, row, unit) = as<T>(s.hidden);
    if (last_memory.data)
      last_memory.at(0, direction, row, unit) = as<T>(s.memory);
  }
};

template <class T, int Units, int Rows>
__device__ void begin_recurrence(Recurrence<T, Units, Rows> a, Timed<T> hidden,
                                 Timed<T> memory, Fault bad_length) {
  for (Index i : thread_items(a.slots.count())) {
    const Index team = i / (Units * Rows);
    const Index row = team % a.slots.tiles * Rows + i % Rows;
    const int direction = team / a.slots.tiles, unit = i / Rows % Units;
    const auto initial = [&](const Timed<T> &x) {
      return x.data && row < a.batch ? wide(x.at(0, direction, row, unit)) : 0;
    };
    a.slots.state(i) = {initial(hidden), initial(memory)};
    // The odd boxes may hold an earlier run's letters.
    for (unsigned turn = 0; turn < 2; ++turn)
      post(a.slots.boxes(turn) + i, initial(hidden), 0);
    if (i == 0)
      *reinterpret_cast<Roll *>(a.roll) = {};
    const Index length = a.length(row);
    if (a.lengths && (length < 0 || length > a.steps))
      bad_length.raise();
    if (row < a.batch && length == 0)
      a.finish(direction, row, unit, {});
  }
}

template <class T> struct Sweep {
  Timed<T> given; // the inputs' products, with all the gates as its units
  const T *weights, *biases, *peepholes;
  Timed<T> sequence;
  bool last_is_backward;
};

// A lane has every 32nd column of a unit's rows, within one chunk of them.
template <int Gates, int Units> struct UnitWeights {
  static constexpr int WIDEST = WARP * MOST_COLUMNS_OF_A_LANE;
  static constexpr int CHUNKS = (Units + WIDEST - 1) / WIDEST;
  static constexpr int COLUMNS = (Units + WARP * CHUNKS - 1) / (WARP * CHUNKS);
  static constexpr int CHUNK = WARP * COLUMNS;

  float rows[Gates][COLUMNS], biases[2][Gates], peepholes[3];

  template <class T>
  __device__ void load(const Sweep<T> &a, int direction, int unit, int chunk) {
    UNROLLED for (int gate = 0; gate < Gates; ++gate) {
      const Index row = (direction * Gates + gate) * Units + unit;
      UNROLLED for (int i = 0; i < COLUMNS; ++i) {
        const int column = chunk * CHUNK + i * WARP + lane();
        rows[gate][i] =
            column < Units ? wide(a.weights[row * Units + column]) : 0;
      }
      UNROLLED for (int i = 0; i < 2; ++i) {
        const int at = ((2 * direction + i) * Gates + gate) * Units + unit;
        biases[i][gate] = a.biases ? wide(a.biases[at]) : 0;
      }
    }
    UNROLLED for (int i = 0; i < 3; ++i) {
      const int at = (3 * direction + i) * Units + unit;
      peepholes[i] = a.peepholes ? wide(a.peepholes[at]) : 0;
    }
  }

  // The vectors lie as [CHUNK, Rows].
  template <int Rows>
  __device__ void multiply(const float *vectors,
                           float (&sums)[Rows][Gates]) const {
    UNROLLED for (int i = 0; i < COLUMNS; ++i) {
      const auto x = load_pack<Rows>(vectors + (i * WARP + lane()) * Rows);
      UNROLLED for (int row = 0; row < Rows; ++row)
        UNROLLED for (int gate = 0; gate < Gates; ++gate)
          sums[row][gate] += rows[gate][i] * x.lanes[row];
    }
  }
};

// Afterwards sums[0] has the warp's totals for row lane / (WARP / Rows). Each
// exchange halves the rows that a lane has, and so the shuffles still to come.
template <int Rows, int Gates>
__device__ void sum_and_deal(float (&sums)[Rows][Gates]) {
  UNROLLED for (int gate = 0; gate < Gates; ++gate) {
    UNROLLED for (int half = Rows / 2; half; half /= 2) {
      const int bit = WARP / Rows * half;
      UNROLLED for (int row = 0; row < half; ++row) {
        const float low = sums[row][gate], high = sums[row + half][gate];
        const float sent = lane() & bit ? low : high;
        sums[row][gate] =
            (lane() & bit ? high : low) + __shfl_xor_sync(ALL_LANES, sent, bit);
      }
    }
    sums[0][gate] = lane_sum<1, WARP / Rows>(sums[0][gate]);
  }
}

// A task is some units of one direction, for every `copies`-th tile. The grid
// has a block for each, but the crew may be smaller, and then reloads weights.
template <class Cell, int Directions, class T, int Units, int Rows, class... F>
__device__ void recur(Recurrence<T, Units, Rows> a, Sweep<T> layer, F... f) {
  using Weights = UnitWeights<Cell::GATES, Units>;
  constexpr int SLICES = (Units + UNITS_OF_A_BLOCK - 1) / UNITS_OF_A_BLOCK;
  __shared__ Pack<float, Weights::CHUNK * Rows> vectors;
  const Crew crew = call_roll(reinterpret_cast<Roll *>(a.roll));
  if (!crew.has_this_block())
    return;
  const int tasks = gridDim.x, copies = tasks / (Directions * SLICES);
  Weights weights;

  const auto advance = [&](unsigned turn, int task, Index tile, bool loads) {
    const int direction = task / SLICES % Directions;
    const int wanted = task % SLICES * UNITS_OF_A_BLOCK + warp();
    const int unit = min(wanted, Units - 1), place = lane() / (WARP / Rows);
    const bool is_owner = wanted < Units && lane() % (WARP / Rows) == 0;
    const bool is_backward =
        layer.last_is_backward && direction == Directions - 1;
    const Index step = turn / Cell::PHASES, row = tile * Rows + place;
    const Index time = is_backward ? a.steps - 1 - step : step;
    const Index first = a.slots.first(direction, tile);
    const Index slot = first + unit * Rows + place;

    // These loads are under way while the block waits for the others.
    const Index length = a.length(row);
    UnitState state = is_owner ? a.slots.state(slot) : UnitState{};
    T given[Cell::GATES] = {};
    if (is_owner && row < a.batch)
      UNROLLED for (int gate = 0; gate < Cell::GATES; ++gate)
        given[gate] = layer.given.at(time, direction, row, gate * Units + unit);

    float sums[Rows][Cell::GATES] = {};
    _Pragma("unroll 1") for (int chunk = 0; chunk < Weights::CHUNKS; ++chunk) {
      if (loads || Weights::CHUNKS > 1)
        weights.load(layer, direction, unit, chunk);
      const int done = chunk * Weights::CHUNK * Rows;
      collect<UNITS_OF_A_BLOCK * WARP>(
          a.slots.boxes(turn) + first + done,
          min(Weights::CHUNK * Rows, Units * Rows - done), turn, vectors.lanes);
      weights.multiply(vectors.lanes, sums);
    }
    sum_and_deal(sums);
    if (!is_owner)
      return;

    GateTerms<Cell::GATES> terms{.has_peepholes = layer.peepholes != nullptr,
                             .is_second_direction = direction == 1,
                             .phase = int(turn % Cell::PHASES)};
    UNROLLED for (int gate = 0; gate < Cell::GATES; ++gate) {
      terms.given[gate] = wide(given[gate]) + weights.biases[0][gate];
      terms.recalled[gate] = sums[0][gate] + weights.biases[1][gate];
    }
    UNROLLED for (int i = 0; i < 3; ++i)
      terms.peepholes[i] = weights.peepholes[i];
    const bool is_active = time < length;
    post(a.slots.boxes(turn + 1) + slot,
         is_active ? Cell::advance(terms, state, f...) : state.hidden,
         turn + 1);
    a.slots.state(slot) = state;
    if (terms.phase < Cell::PHASES - 1 || row >= a.batch)
      return;
    if (layer.sequence.data)
      layer.sequence.at(time, direction, row, unit) =
          as<T>(is_active ? state.hidden : 0);
    if (is_active && time == (is_backward ? 0 : length - 1))
      a.finish(direction, row, unit, state);
  };

  const bool has_one_task = crew.rank + crew.size >= tasks;
  for (unsigned turn = 0; turn < a.steps * Cell::PHASES; ++turn)
    for (int task = crew.rank; task < tasks; task += crew.size) {
      const int copy = task / (Directions * SLICES);
      for (Index tile = copy; tile < a.slots.tiles; tile += copies)
        advance(turn, task, tile, tile == copy && (!turn || !has_one_task));
    }
}
