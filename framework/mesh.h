#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "shoal/framework/base.h"

namespace shoal {

// Ranks laid out on a grid with named axes. A rank's coordinate comes from its position in `process_ids`,
// which is row-major, never from its value. Bad arguments are refused with an InputError.
class ProcessMesh {
 public:
  ProcessMesh(std::vector<Index> shape, std::vector<int> process_ids, std::vector<std::string> dim_names);

  const std::vector<Index>& shape() const { return shape_; }
  const std::vector<int>& process_ids() const { return process_ids_; }
  const std::vector<std::string>& dim_names() const { return dim_names_; }
  int ndim() const { return static_cast<int>(shape_.size()); }
  int size() const { return static_cast<int>(process_ids_.size()); }

  int axis(std::string_view name) const;
  bool contains(int rank) const;
  std::vector<Index> coordinate(int rank) const;

  // The ranks that differ from `rank` only along `axis`, itself included, in coordinate order.
  std::vector<int> group(int rank, int axis) const;

  // One mesh for each coordinate along `axis`, without that axis. A mesh's only axis stays, with extent 1.
  std::vector<ProcessMesh> sub_meshes(int axis = 0) const;

  // Names do not count.
  bool operator==(const ProcessMesh& other) const;

  std::string to_string() const;

 private:
  Index position(int rank) const;
  Index stride(int axis) const;

  std::vector<Index> shape_;
  std::vector<int> process_ids_;
  std::vector<std::string> dim_names_;
};

}  // namespace shoal
