#pragma once

#include "shoal/framework/placement.h"
#include "shoal/framework/tensor.h"

namespace shoal {

// How a rank's graph reaches those of its neighbours on the mesh.
class Links {
 public:
  virtual ~Links() = default;

  // Collective along the tensor axis. `width` is the whole matrix's.
  virtual void reshard(Placement from, Placement to, Index width, const Tensor& piece,
                       const GradTensor& result) = 0;

  // A pass over a chunk reads one message from another stage, and writes one. These are their next bytes.
  virtual std::byte* incoming(Index bytes) = 0;
  virtual std::byte* outgoing(Index bytes) = 0;
};

}  // namespace shoal
