// The rule by which the distributions of an operation's operands decide all its others.
#pragma once

#include "shoal/framework/operation_distribution.h"

namespace shoal {

// An operation's dims, labelled as in an einsum: a matrix product is {{"mk", "kn"}, {"mn"}}.
struct Signature {
  static constexpr char kBroadcast = '1';  // The label of an operand's dim of extent 1 that is repeated.

  // How an element-wise operation may pass partial sums and averages on, unreduced.
  enum class Linearity : std::uint8_t {
    none,
    in_all,    // Sums and differences: if all operands are partial alike.
    in_each,   // Products: if one is, and the others are replicated.
    in_first,  // Quotients: the same, for the first.
  };

  std::vector<std::string> operands;
  std::vector<std::string> results;
  std::string whole;                       // Labels that cannot be split, such as a norm's.
  ReduceType reduction = ReduceType::sum;  // Over the labels that a result lacks.
  Linearity linearity = Linearity::none;
  // Operands that are added after the reduction, such as a bias. Of a partial result, one rank adds them.
  std::vector<int> addends;
};

struct Propagation {
  // With these operands, each rank runs the plain operation on its pieces.
  OperationDistribution operation;
  // As backward leaves them, by operand. It takes a result's gradient as `plan_reshard_backward` gives it.
  std::vector<Distribution> gradients;
};

// The operands share a mesh. Refuses a label that they split along different axes. Of the labels that one
// axis splits, the first keeps it and the others become whole.
Propagation propagate(const Signature& signature, std::span<const Distribution> operands);

}  // namespace shoal
