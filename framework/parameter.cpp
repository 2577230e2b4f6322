#include "shoal/framework/parameter.h"

namespace shoal {
namespace {

Index held(const Parameter::Dim& dim, Index extent, TensorSplit split) {
  Index count = dim.sections.empty() ? split.of(extent).size() : 0;
  for (const Index section : dim.sections) {
    count += split.of(section).size();
  }
  return count;
}

Index most_held(const Parameter::Dim& dim, Index extent) {
  return held(dim, extent, {dim.split.parts, 0});
}

std::vector<Index> held_indices(const Parameter::Dim& dim, Index extent) {
  std::vector<Index> indices;
  Index start = 0;
  for (const Index section : dim.sections.empty() ? std::vector{extent} : dim.sections) {
    const Extent mine = dim.split.of(section);
    for (Index i = mine.begin; i < mine.end; ++i) {
      indices.push_back(start + i);
    }
    start += section;
  }
  return indices;
}

}  // namespace

Index Parameter::rows() const {
  return holding == Holding::absent ? 0 : matrices().size() * held(row_dim, matrix_rows(), row_dim.split);
}

Index Parameter::cols() const {
  return held(column_dim, shape.back(), column_dim.split);
}

Index Parameter::stride() const {
  return padded(most_held(column_dim, shape.back()));
}

Index Parameter::span() const {
  return holding == Holding::absent ? 0 : matrices().size() * most_held(row_dim, matrix_rows()) * stride();
}

std::vector<Index> Parameter::places() const {
  const std::vector<Index> row_indices = held_indices(row_dim, matrix_rows());
  const std::vector<Index> column_indices = held_indices(column_dim, shape.back());
  std::vector<Index> all;
  all.reserve(rows() * cols());
  for (Index r = 0; r < rows(); ++r) {
    const Index matrix = matrices().begin + r / count_of(row_indices);
    const Index row = matrix * matrix_rows() + row_indices[r % count_of(row_indices)];
    for (const Index column : column_indices) {
      all.push_back(row * shape.back() + column);
    }
  }
  return all;
}

}  // namespace shoal
