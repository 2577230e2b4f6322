#include "shoal/comm/gradient_buckets.h"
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

// For row-wise Adagrad: the rows that a range of a parameter's span touches.
struct RowSquares {
  Updater updater;
  ClipFactor clip;
  Tensor weights, gradients;
  Extent part;
  float* sums;     // Of the part.
  float* waiting;  // By row, for the squares of the other ranks. Null if there are none.
  float whole_width;

  SHOAL_HOST_DEVICE Index first_row() const { return part.begin / weights.stride; }
  Index rows() const {
    return part.size() == 0 ? 0 : std::min(ceil_div(part.end, weights.stride), weights.rows) - first_row();
  }

  SHOAL_HOST_DEVICE Extent columns_of(Index r) const {
    return overlap({part.begin - r * weights.stride, part.end - r * weights.stride}, {0, weights.cols});
  }

  SHOAL_HOST_DEVICE void add(Index r, float squares, Lanes lanes) const {
    const Extent columns = columns_of(r);
    const Index first = r * weights.stride + columns.begin - part.begin;
    lanes.each(columns.size(), [&](Index c) { sums[first + c] += squares / whole_width; });
  }

  SHOAL_HOST_DEVICE void operator()(Index number, Lanes lanes) const {
    const Index r = first_row() + number;
    const Extent columns = columns_of(r);
    const float factor = clip();
    const float squares = lanes.sum(columns.size(), [&](Index c) {
      const float direction =
          updater.decayed(factor * gradients(r, columns.begin + c), weights(r, columns.begin + c));
      return direction * direction;
    });
    if (waiting == nullptr) {
      add(r, squares, lanes);
    } else if (lanes.leader()) {
      waiting[r] += squares;
    }
  }
};

struct AddWaitingSquares {
  RowSquares rows;

  SHOAL_HOST_DEVICE void operator()(Index number, Lanes lanes) const {
    const Index r = rows.first_row() + number;
    rows.add(r, rows.waiting[r], lanes);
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

SummedSquares::SummedSquares(const UpdateRule& rule, const ParameterLayout& layout) {
  if (Updater(rule).method() != Method::rowwise_adagrad) {
    return;
  }
  for (const Parameter* parameter : layout.in_order()) {
    along_tensor += parameter->column_dim.split.exists() ? parameter->rows() : 0;
    along_data += layout.shares() > 1 ? parameter->rows() : 0;
  }
}

DenseOptimizer::DenseOptimizer(Device& device, const UpdateRule& rule, const ParameterStore& parameters,
                               const ParameterLayout& layout, UpdatePeers peers)
    : device_(device),
      rule_(rule),
      parameters_(parameters),
      layout_(layout),
      peers_(peers),
      stripes_{{layout.range(), layout.range()}},
      summed_(rule, layout),
      coefficients_(device, 1),
      states_(device, count_of(rule.state_names()) * layout.share()),
      row_squares_(device, std::max(summed_.along_tensor, summed_.along_data)) {
  states_.fill_bytes(0);
  if (const Index shares = layout.shares(); shares > 1) {
    stripes_.clear();
    for (const GradientBuckets::Bucket& bucket : GradientBuckets::plan(layout)) {
      const Index size = bucket.range.size() / shares;
      const Index begin = bucket.range.begin + peers.along_data->rank() * size;
      stripes_.push_back(
          {bucket.range, {begin, begin + size}, (bucket.range.begin - layout.range().begin) / shares});
    }
  }
}

Extent DenseOptimizer::Stripe::part_of(const Parameter& parameter) const {
  return overlap({mine.begin - parameter.offset, mine.end - parameter.offset}, {0, parameter.span()});
}

std::vector<Extent> DenseOptimizer::ranges() const {
  std::vector<Extent> all;
  std::ranges::transform(stripes_, std::back_inserter(all), &Stripe::mine);
  return all;
}

// Null if the rule has no such state.
float* DenseOptimizer::state_at(std::size_t index, const Stripe& stripe, Index offset) const {
  const Index first = static_cast<Index>(index) * layout_.share();
  return first < states_.size() ? states_.data() + first + stripe.first_state + (offset - stripe.mine.begin)
                                : nullptr;
}

std::vector<float> DenseOptimizer::read_state(std::size_t index, const Parameter& parameter) const {
  std::vector<float> span(parameter.span());
  for (const Stripe& stripe : stripes_) {
    if (const Extent part = stripe.part_of(parameter); part.size() > 0) {
      std::ranges::copy(
          download(device_, state_at(index, stripe, parameter.offset + part.begin), part.size()),
          span.begin() + part.begin);
    }
  }
  std::vector<float> values(parameter.rows() * parameter.cols());
  for (Index r = 0; r < parameter.rows(); ++r) {
    std::copy_n(span.begin() + r * parameter.stride(), parameter.cols(),
                values.begin() + r * parameter.cols());
  }
  return values;
}

void DenseOptimizer::write_state(std::size_t index, const Parameter& parameter,
                                 const std::vector<float>& values) {
  std::vector<float> span(parameter.span());
  for (Index r = 0; r < parameter.rows(); ++r) {
    std::copy_n(values.begin() + r * parameter.cols(), parameter.cols(),
                span.begin() + r * parameter.stride());
  }
  for (const Stripe& stripe : stripes_) {
    if (const Extent part = stripe.part_of(parameter); part.size() > 0) {
      upload<float>(device_, state_at(index, stripe, parameter.offset + part.begin),
                    std::span(span).subspan(part.begin, part.size()));
    }
  }
}

void DenseOptimizer::begin_step(const StepFacts* facts) {
  compute_coefficients(device_, {&rule_, 1}, facts, coefficients_.data());
}

void DenseOptimizer::add_row_squares(const ClipFactor& clip) const {
  device_.fill(row_squares_.data(), 0, row_squares_.bytes());
  Parts<AddWaitingSquares> later;
  // A stripe at a time, since a row may lie in two.
  for (const Stripe& stripe : stripes_) {
    Parts<RowSquares> parts;
    std::array<Index, 2> waited{summed_.along_tensor, 0};
    for (const Parameter* parameter : layout_.in_order()) {
      const bool is_split = parameter->column_dim.split.exists();
      Index& first = waited[is_split ? 1 : 0];
      const bool waits = is_split || summed_.along_data > 0;
      if (const Extent part = stripe.part_of(*parameter); part.size() > 0) {
        const RowSquares squares{Updater(rule_),
                                 clip,
                                 parameter->within(parameters_.values()),
                                 parameter->within(parameters_.gradients()),
                                 part,
                                 state_at(0, stripe, parameter->offset + part.begin),
                                 waits ? row_squares_.data() + first : nullptr,
                                 static_cast<float>(parameter->shape.back())};
        parts.add(squares.rows(), squares);
        later.add(waits ? squares.rows() : 0, {squares});
      }
      first += parameter->rows();
    }
    for_rows(device_, parts);
  }
  if (summed_.along_data > 0) {
    peers_.along_data->all_reduce(row_squares_.data(), summed_.along_data, DType::f32, Reduction::sum);
  }
  if (summed_.along_tensor > 0) {
    peers_.along_tensor->all_reduce(row_squares_.data(), summed_.along_tensor, DType::f32, Reduction::sum);
  }
  for_rows(device_, later);
}

void DenseOptimizer::pass_updates_round() const {
  float* values = parameters_.values();
  for (const Stripe& stripe : stripes_) {
    peers_.along_data->all_gather(values + stripe.mine.begin, values + stripe.all.begin,
                                  stripe.mine.size() * Index{sizeof(float)});
  }
  if (parameters_.rounded_values() != nullptr) {
    const Index first = layout_.range().begin;
    const Tensor all{values + first, layout_.size() / 8, 8, 8};
    combine(device_, {&all, 1}, {{parameters_.rounded_values() + first, all.rows, 8, 8, DType::bf16}});
  }
}

void DenseOptimizer::update(const ClipFactor& clip) const {
  const Updater updater(rule_);
  if (updater.method() == Method::rowwise_adagrad) {
    add_row_squares(clip);
  }
  std::uint16_t* rounded = parameters_.rounded_values();
  for (const Stripe& stripe : stripes_) {
    const Index first = stripe.mine.begin;
    updater.with_method([&](auto method) {
      for_each(device_, stripe.mine.size() / 8, 8,
               UpdateDense<decltype(method)::value>{
                   updater, coefficients_.data(), clip, parameters_.gradients() + first,
                   parameters_.values() + first, state_at(0, stripe, first), state_at(1, stripe, first),
                   rounded != nullptr ? rounded + first : nullptr});
    });
  }
  if (layout_.shares() > 1) {
    pass_updates_round();
  }
}

}  // namespace shoal
