#pragma once

#include <array>

#include "shoal/comm/communicator.h"
#include "shoal/framework/array.h"
#include "shoal/framework/reshard_rounds.h"
#include "shoal/framework/tensor.h"

namespace shoal {

// Runs reshard plans on one stream, which each round holds up until its messages have arrived. Its buffers
// only grow.
class Resharder {
 public:
  // `ranks` takes the memory of `device`, and its ranks are the meshes' process ids.
  Resharder(Device& device, Communicator& ranks);

  // Collective over the ranks of both meshes. `shape` is the whole tensor's. A piece is a matrix whose
  // columns are its last dim, and has no gaps if there are more than two dims. `from` and `to` have one type
  // and do not overlap; each is ignored on a rank outside its mesh.
  void run(const ReshardPlan& plan, std::span<const Index> shape, const Tensor& from, const GradTensor& to);

 private:
  void check(const Distribution& distribution, std::span<const Index> shape, const Tensor& piece) const;
  void run_round(const ReshardRound& round, const Tensor& from, const GradTensor& to, Index divisor);
  // Returns what this rank has for itself.
  Tensor prepare_sends(const ReshardRound::Side& sent, const Tensor& from, std::vector<Transfer>& sends);
  std::byte* room_in(Array<std::byte>& buffer, Index bytes);
  Tensor spare_piece(std::size_t turn, std::span<const Index> shape, DType type);

  Device& device_;
  Communicator& ranks_;
  std::array<Array<std::byte>, 2> pieces_;  // Rounds take turns at them.
  Array<std::byte> outgoing_;
  Array<std::byte> incoming_;
};

}  // namespace shoal
