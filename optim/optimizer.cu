#include "shoal/framework/combine.h"
#include "shoal/framework/launch_parts.h"
#include "shoal/optim/optimizer.h"
#include "shoal/optim/updater.h"

namespace shoal {
namespace {

using Method = Updater::Method;

struct ComputeCoefficients {
  UpdateRule rule;
  const StepFacts* facts;
  StepCoefficients* coefficients;

  SHOAL_HOST_DEVICE void operator()(Index /*only*/) const { *coefficients = rule.coefficients(facts->step); }
};

// For row-wise Adagrad. The squares of a row that is split wait for those of the other ranks.
struct RowSquares {
  Updater updater;
  ClipFactor clip;
  Tensor weights, gradients, sums;
  float* waiting;  // Null if the rows are whole.

  SHOAL_HOST_DEVICE void add(Index r, float mean, Lanes lanes) const {
    lanes.each(weights.cols, [&](Index c) { sums.set(r, c, sums(r, c) + mean); });
  }

  SHOAL_HOST_DEVICE void operator()(Index r, Lanes lanes) const {
    const float factor = clip();
    const float squares = lanes.sum(weights.cols, [&](Index c) {
      const float direction = updater.decayed(factor * gradients(r, c), weights(r, c));
      return direction * direction;
    });
    if (waiting == nullptr) {
      add(r, squares / static_cast<float>(weights.cols), lanes);
    } else if (lanes.leader()) {
      waiting[r] = squares;
    }
  }
};

struct AddWaitingSquares {
  RowSquares rows;
  float whole_width;

  SHOAL_HOST_DEVICE void operator()(Index r, Lanes lanes) const {
    rows.add(r, rows.waiting[r] / whole_width, lanes);
  }
};

// The store is taken as rows of 8, which its size is a multiple of.
template <Method kMethod>
struct UpdateDense {
  Updater updater;
  const StepCoefficients* coefficients;
  ClipFactor clip;
  const float* gradients;
  float* weights;
  float* firsts;
  float* seconds;
  std::uint16_t* rounded;

  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const {
    const Index i = 8 * r + c;
    const float row_sum = kMethod == Method::rowwise_adagrad ? firsts[i] : 0;
    const float weight = updater.apply_at<kMethod>(*coefficients, clip() * gradients[i], weights[i], row_sum,
                                                   firsts, seconds, i);
    weights[i] = weight;
    if (rounded != nullptr) {
      rounded[i] = to_bf16(weight);
    }
  }
};

}  // namespace

void compute_coefficients(Device& device, std::span<const UpdateRule> rules, const StepFacts* facts,
                          StepCoefficients* coefficients) {
  Parts<ComputeCoefficients> parts;
  for (std::size_t i = 0; i < rules.size(); ++i) {
    parts.add(1, {rules[i], facts, coefficients + i});
  }
  for_each(device, parts);
}

DenseOptimizer::DenseOptimizer(Device& device, const UpdateRule& rule, const ParameterStore& parameters,
                               UpdatePeers peers)
    : device_(device),
      rule_(rule),
      parameters_(parameters),
      peers_(peers),
      shares_(parameters.layout().shares(peers.sharing_state != nullptr ? peers.sharing_state->size() : 1)),
      mine_(shares_[peers.sharing_state != nullptr ? peers.sharing_state->rank() : 0]),
      coefficients_(device, 1),
      storage_(device),
      row_squares_(device) {
  const Index count = count_of(rule.state_names());
  storage_.resize(count * mine_.size());
  storage_.fill_bytes(0);
  for (Index state = 0; state < count; ++state) {
    states_[state] = storage_.data() + state * mine_.size();
  }
  row_squares_.resize(count_split_rows(rule, parameters.layout(), mine_));
}

Index count_split_rows(const UpdateRule& rule, const ParameterLayout& layout, Extent share) {
  Index rows = 0;
  for (const Parameter* parameter : layout.in_order()) {
    rows += parameter->column_dim.split.exists() ? rows_within(*parameter, share).size() : 0;
  }
  return Updater(rule).method() == Method::rowwise_adagrad ? rows : 0;
}

Tensor DenseOptimizer::state(std::size_t index, const Parameter& parameter) const {
  const Extent rows = rows_of(parameter);
  const Index start = rows.size() > 0 ? parameter.offset + rows.begin * parameter.stride() - mine_.begin : 0;
  return {states_[index] + start, rows.size(), parameter.cols(), parameter.stride()};
}

void DenseOptimizer::begin_step(const StepFacts* facts) {
  compute_coefficients(device_, {&rule_, 1}, facts, coefficients_.data());
}

void DenseOptimizer::add_row_squares(const ClipFactor& clip) const {
  Parts<RowSquares> parts;
  Parts<AddWaitingSquares> later;
  float* waiting = row_squares_.data();
  for (const Parameter* parameter : parameters_.layout().in_order()) {
    const Extent rows = rows_of(*parameter);
    const auto mine = [&](float* array) {
      return parameter->within(array).slice(rows.begin, rows.size());
    };
    RowSquares squares{
        Updater(rule_),       clip,   mine(parameters_.values()), mine(parameters_.gradients()),
        state(0, *parameter), nullptr};
    if (parameter->column_dim.split.exists()) {
      squares.waiting = std::exchange(waiting, waiting + rows.size());
      later.add(rows.size(), {squares, static_cast<float>(parameter->shape.back())});
    }
    parts.add(rows.size(), squares);
  }
  for_rows(device_, parts);
  if (row_squares_.size() > 0) {
    peers_.along_tensor->all_reduce(row_squares_.data(), row_squares_.size(), DType::f32, Reduction::sum);
    for_rows(device_, later);
  }
}

void DenseOptimizer::pass_updates_round(Communicator& ranks) const {
  const auto transfer = [this](int peer, Extent share) {
    return Transfer{peer, parameters_.values() + share.begin, share.size() * Index{sizeof(float)}};
  };
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  for (int peer = 0; peer < ranks.size(); ++peer) {
    if (peer != ranks.rank()) {
      sends.push_back(transfer(peer, mine_));
      receives.push_back(transfer(peer, shares_[peer]));
    }
  }
  ranks.exchange(sends, receives);
  if (parameters_.rounded_values() != nullptr) {
    const Tensor values{parameters_.values(), parameters_.size() / 8, 8, 8};
    combine(device_, {&values, 1}, {{parameters_.rounded_values(), values.rows, 8, 8, DType::bf16}});
  }
}

void DenseOptimizer::update(const ClipFactor& clip) const {
  const Updater updater(rule_);
  if (updater.method() == Method::rowwise_adagrad) {
    add_row_squares(clip);
  }
  std::uint16_t* rounded = parameters_.rounded_values();
  updater.with_method([&](auto method) {
    for_each(device_, mine_.size() / 8, 8,
             UpdateDense<decltype(method)::value>{updater, coefficients_.data(), clip,
                                                  parameters_.gradients() + mine_.begin,
                                                  parameters_.values() + mine_.begin, states_[0], states_[1],
                                                  rounded != nullptr ? rounded + mine_.begin : nullptr});
  });
  if (shares_.size() > 1) {
    pass_updates_round(*peers_.sharing_state);
  }
}

}  // namespace shoal
