// The pass that decides which buffers a training step needs, when, and who overwrites which gradient.
#pragma once

#include "shoal/framework/buffer_plan.h"
#include "shoal/framework/graph_data.h"

namespace shoal {

// A node's weight gradients may run beside the backward of this many later nodes.
constexpr int kSideWorkLag = 1;

struct Lifetimes {
  struct Buffer {
    Index width = 0;
    DType type = DType::f32;
    RowSpace space;
    int first = 0;
    int last = 0;
    // The tables use it, so it has the rows of every micro-batch.
    bool is_whole = false;
    // If it is some columns of another buffer, that one's lifetime and rows count, and not its own.
    int parent = -1;
    Index first_column = 0;
    int chunk = 0;               // In which it begins.
    bool outlasts_pass = false;  // Over one chunk, forward or backward.
  };

  std::vector<Buffer> buffers;
  // Numbers of buffers; -1 for a field that is no matrix.
  std::vector<int> of_value;
  std::vector<int> of_gradient;
  std::vector<std::vector<int>> of_scratch;
  // For each node and input: whether a gradient is there already.
  std::vector<std::vector<bool>> accumulates;

  // The buffer that holds this one's memory.
  int root_of(int buffer) const;
};

// Node i runs forward at moment i, and backward at moment 2n - 1 - i.
Lifetimes find_lifetimes(const GraphData& graph);

}  // namespace shoal
