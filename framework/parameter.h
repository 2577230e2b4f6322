#pragma once

#include <array>
#include <optional>
#include <string>

#include "shoal/framework/initializer.h"
#include "shoal/framework/placement.h"
#include "shoal/framework/tensor.h"

namespace shoal {

// One rank's share of a dim along an axis.
struct TensorSplit {
  Index parts = 1;
  Index coordinate = 0;

  bool exists() const { return parts > 1; }
  Extent of(Index extent) const { return shard_extent(extent, parts, coordinate); }
};

// A dense vector, matrix, or stack of matrices. A vector counts as one row, and a stack lies matrix below
// matrix.
struct Parameter {
  // How the ranks along the tensor axis hold it, in the order of the store.
  enum class Holding : std::uint8_t {
    summed,  // Each has a copy, and a term of its gradient.
    copied,  // Each has a copy, and the same gradient.
    split,
    absent,  // It is another stage's.
  };

  // Its rows or its columns.
  struct Dim {
    // If there are any, they lie side by side and each is split by itself.
    std::vector<Index> sections;
    TensorSplit split;
  };

  // As its layer declares it.
  std::string name;
  std::vector<Index> shape;  // Global.
  Initializer initializer;
  int layer = 0;
  bool is_overwritten = false;  // Backward sets its gradient, which so needs no clearing.
  std::string labels;           // See `Labels`. Empty if it cannot be split.
  bool is_addend = false;
  Dim row_dim, column_dim;  // Of each matrix.
  TensorSplit stack_split;  // Along the expert axis, which divides it.

  // In a distributed graph.
  std::optional<Distribution> distribution;
  std::optional<Distribution> gradient_distribution;  // As backward leaves it.

  // In a rank's graph.
  Holding holding = Holding::copied;
  int node = 0;      // Whose backward completes the gradient.
  Index offset = 0;  // In the store's arrays.

  bool is_spread() const { return stack_split.exists(); }
  Index matrix_rows() const { return shape.size() >= 2 ? shape[shape.size() - 2] : 1; }
  // These are of the rank's piece.
  Extent matrices() const { return stack_split.of(shape.size() == 3 ? shape.front() : 1); }
  Index rows() const;
  Index cols() const;
  // Every rank along the tensor axis has room for the largest piece, so that their stores are laid out alike.
  Index stride() const;
  Index span() const;

  // This parameter's part of any array laid out like the store's.
  Tensor within(float* array) const { return {array + offset, rows(), cols(), stride(), DType::f32}; }

  // Where each element of the piece lies in the whole parameter.
  std::vector<Index> places() const;
};

}  // namespace shoal
