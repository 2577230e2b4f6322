#include "shoal/comm/resharder.h"

#include <fmt/format.h>

#include <algorithm>

#include "shoal/framework/combine.h"
#include "shoal/framework/error.h"
#include "shoal/framework/shape.h"

namespace shoal {
namespace {

using Message = ReshardRound::Message;
using Side = ReshardRound::Side;

Tensor matrix_of(std::span<const Index> shape, DType type) {
  const Index cols = shape.empty() ? 1 : shape.back();
  return {nullptr, shape.empty() ? 1 : element_count(shape.first(shape.size() - 1)), cols, cols, type};
}

bool is_packed(const Tensor& x) {
  return x.rows <= 1 || x.stride == x.cols;
}

Index packed_bytes(const Tensor& x) {
  return x.rows * x.cols * size_of(x.type);
}

Tensor packed_at(void* data, const Tensor& like) {
  return {data, like.rows, like.cols, like.cols, like.type};
}

Tensor part_of(const Tensor& piece, const Side& side, const Message& message) {
  const Extent extent = message.extent;
  if (side.dim == Side::kWhole) {
    return piece;
  }
  if (side.dim + 1 == count_of(side.shape)) {
    return piece.columns(extent.begin, extent.size());
  }
  if (side.shape.size() == 2) {
    return piece.slice(extent.begin, extent.size());
  }
  const std::span<const Index> shape = side.shape;
  const Index inner = element_count(shape.subspan(side.dim + 1));
  const Index width = shape[side.dim] * inner;
  require(width < Index{1} << 32, "a piece of shape [{}] has 2^32 elements or more from dim {} on",
          fmt::join(shape, ","), side.dim);
  const Tensor folded{piece.data, element_count(shape.first(side.dim)), width, width, piece.type};
  return folded.columns(extent.begin * inner, extent.size() * inner);
}

void copy(Device& device, const Tensor& from, const GradTensor& to, Index divisor = 1) {
  combine(device, {&from, 1}, to, ReduceType::sum, divisor);
}

}  // namespace

Resharder::Resharder(Device& device, Communicator& ranks)
    : device_(device),
      ranks_(ranks),
      pieces_{Array<std::byte>(device), Array<std::byte>(device)},
      outgoing_(device),
      incoming_(device) {}

void Resharder::check(const Distribution& distribution, std::span<const Index> shape,
                      const Tensor& piece) const {
  const int highest = std::ranges::max(distribution.mesh().process_ids());
  require(highest < ranks_.size(), "the mesh has rank {}, but the job's ranks end at {}", highest,
          ranks_.size() - 1);
  if (!distribution.mesh().contains(ranks_.rank())) {
    return;
  }
  const std::vector<Index> local = distribution.local_shape(shape, ranks_.rank());
  const Tensor wanted = matrix_of(local, piece.type);
  require(piece.rows == wanted.rows && piece.cols == wanted.cols,
          "rank {} holds [{}] of a tensor of shape [{}], but has a matrix of {} x {} for it", ranks_.rank(),
          fmt::join(local, ","), fmt::join(shape, ","), piece.rows, piece.cols);
  require(shape.size() <= 2 || is_packed(piece), "rank {} has gaps in its piece of a tensor of {} dims",
          ranks_.rank(), shape.size());
}

std::byte* Resharder::room_in(Array<std::byte>& buffer, Index bytes) {
  if (bytes > buffer.size()) {
    ranks_.await();  // Releasing memory waits for the device.
    buffer.resize(bytes);
  }
  return buffer.data();
}

Tensor Resharder::spare_piece(std::size_t turn, std::span<const Index> shape, DType type) {
  Tensor piece = matrix_of(shape, type);
  piece.data = room_in(pieces_[turn % 2], piece.bytes());
  return piece;
}

Tensor Resharder::prepare_sends(const Side& sent, const Tensor& from, std::vector<Transfer>& sends) {
  Tensor own;
  Tensor packed;
  Index used = 0;
  for (const Message& message : sent.messages) {
    Tensor part = part_of(from, sent, message);
    const bool is_own = message.peer == ranks_.rank();
    // With more dims, the two sides may fold a part into different matrices.
    const bool needs_packing = !is_packed(part) && (!is_own || sent.shape.size() > 2);
    if (needs_packing && (sent.dim != Side::kWhole || !packed.present())) {
      packed = packed_at(room_in(outgoing_, packed_bytes(from)) + used, part);
      used += packed_bytes(part);
      copy(device_, part, {packed});
    }
    part = needs_packing ? packed : part;
    if (is_own) {
      own = part;
    } else {
      sends.push_back({message.peer, part.data, packed_bytes(part)});
    }
  }
  return own;
}

void Resharder::run_round(const ReshardRound& round, const Tensor& from, const GradTensor& to,
                          Index divisor) {
  std::vector<Transfer> sends;
  const Tensor own = prepare_sends(round.sent, from, sends);

  std::vector<Tensor> parts;
  Index staged_bytes = 0;
  const auto is_staged = [&](const Tensor& part) {
    return round.reduction.has_value() || to.accumulate || divisor != 1 || !is_packed(part);
  };
  for (const Message& message : round.received.messages) {
    parts.push_back(part_of(to.tensor, round.received, message));
    staged_bytes += message.peer != ranks_.rank() && is_staged(parts.back()) ? packed_bytes(parts.back()) : 0;
  }

  std::byte* stage = room_in(incoming_, staged_bytes);
  std::vector<Tensor> arrivals = parts;
  std::vector<Transfer> receives;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const int peer = round.received.messages[i].peer;
    if (peer == ranks_.rank()) {
      arrivals[i] = is_packed(own) ? packed_at(own.data, parts[i]) : own;
      continue;
    }
    if (is_staged(parts[i])) {
      arrivals[i] = packed_at(stage, parts[i]);
      stage += packed_bytes(parts[i]);
    }
    receives.push_back({peer, arrivals[i].data, packed_bytes(parts[i])});
  }
  ranks_.exchange(sends, receives);

  if (round.reduction) {
    combine(device_, arrivals, to, *round.reduction, divisor);
    return;
  }
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (arrivals[i].data != parts[i].data) {
      copy(device_, arrivals[i], {parts[i], to.accumulate}, divisor);
    }
  }
}

void Resharder::run(const ReshardPlan& plan, std::span<const Index> shape, const Tensor& from,
                    const GradTensor& to) {
  check(plan.from, shape, from);
  check(plan.to, shape, to.tensor);
  const bool has_source = plan.from.mesh().contains(ranks_.rank());
  const bool has_result = plan.to.mesh().contains(ranks_.rank());
  require(!has_source || !has_result || from.type == to.tensor.type,
          "a reshard cannot change a tensor's type");
  const DType type = has_source ? from.type : to.tensor.type;
  require(type == DType::f32 || device_.is_cuda(), "a CPU reshards only fp32");

  const std::vector<ReshardRound> rounds = reshard_rounds(plan, shape, ranks_.rank());
  Tensor piece = from;
  for (std::size_t turn = 0; turn < rounds.size(); ++turn) {
    if (has_result && turn + 1 == rounds.size()) {
      run_round(rounds[turn], piece, to, plan.divisor);
      return;
    }
    const Tensor next = spare_piece(turn, rounds[turn].received.shape, type);
    run_round(rounds[turn], piece, {next}, 1);
    piece = next;
  }
  if (has_result) {
    copy(device_, piece, to, plan.divisor);
  }
}

}  // namespace shoal
