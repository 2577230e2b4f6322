#include "shoal/engine/head_metrics.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "shoal/engine/auc.h"
#include "shoal/engine/grouped_auc.h"

namespace shoal {
namespace {

// Weighted means of a few terms of each row.
class Means {
 public:
  explicit Means(std::size_t terms) : sums_(terms + 1) {}

  void add(std::span<const double> terms, double weight) {
    // A row without weight must not count, even if a term of it is not finite.
    if (weight == 0) {
      return;
    }
    for (std::size_t term = 0; term < terms.size(); ++term) {
      sums_[term] += weight * terms[term];
    }
    sums_.back() += weight;
  }

  void join(Communicator& ranks) {
    ranks.all_reduce(sums_.data(), count_of(sums_), DType::f64, Reduction::sum);
  }

  double operator[](std::size_t term) const { return sums_[term] / sums_.back(); }
  bool has_weight() const { return sums_.back() > 0; }

 private:
  std::vector<double> sums_;  // The last is of the weights.
};

double softplus(double x) {
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}

class BinaryMetrics final : public HeadMetrics {
 public:
  BinaryMetrics(bool grouped, Communicator& ranks) : ranks_(ranks), grouped_(grouped) {}

  void add(const ScoredRows& rows) override {
    for (std::size_t row = 0; row < rows.weights.size(); ++row) {
      auc_.add(rows.outputs[row], rows.targets[row] > 0, rows.weights[row]);
    }
    if (is_first_pass_) {
      add_terms(rows);
    }
    if (is_first_pass_ && grouped_) {
      add_groups(rows);
    }
  }

  bool finish_pass() override {
    if (std::exchange(is_first_pass_, false)) {
      means_.join(ranks_);
      grouped_value_ = grouped_auc_.finish(ranks_);
    }
    return auc_.finish_pass(ranks_);
  }

  Metrics metrics() const override {
    Metrics metrics{{"log_loss", loss()}, {"auc", auc_.value()}};
    if (grouped_) {
      metrics.emplace_back("grouped_auc", grouped_value_);
    }
    const double rate = means_[kLabel];
    const double entropy = -rate * std::log(rate) - (1 - rate) * std::log1p(-rate);
    metrics.emplace_back("normalized_entropy", loss() / entropy);
    metrics.emplace_back("calibration", means_[kPrediction] / rate);
    return metrics;
  }

  double loss() const override { return means_[kLoss]; }
  bool has_rows() const override { return means_.has_weight(); }

 private:
  enum Term : std::uint8_t { kLoss, kLabel, kPrediction, kTerms };

  void add_terms(const ScoredRows& rows) {
    for (std::size_t row = 0; row < rows.weights.size(); ++row) {
      const double logit = rows.outputs[row];
      const double label = rows.targets[row];
      const std::array terms{softplus(label > 0 ? -logit : logit), label, 1 / (1 + std::exp(-logit))};
      means_.add(terms, rows.weights[row]);
    }
  }

  void add_groups(const ScoredRows& rows) {
    std::vector<GroupedAuc::Row> members;
    for (std::size_t row = 0; row < rows.weights.size(); ++row) {
      const float weight = rows.weights[row];
      if (rows.groups[row] && weight > 0) {
        members.push_back({*rows.groups[row], rows.outputs[row], rows.targets[row] > 0 ? weight : -weight});
      }
    }
    grouped_auc_.add(members, ranks_);
  }

  Communicator& ranks_;
  bool grouped_;
  bool is_first_pass_ = true;
  Means means_{kTerms};
  Auc auc_;
  GroupedAuc grouped_auc_;
  double grouped_value_ = std::numeric_limits<double>::quiet_NaN();
};

// Those that are means alone, and so need one pass. The first term is the loss.
class MeanMetrics : public HeadMetrics {
 public:
  MeanMetrics(std::size_t terms, Communicator& ranks) : means_(terms), ranks_(ranks) {}

  bool finish_pass() final {
    means_.join(ranks_);
    return true;
  }

  double loss() const final { return means_[0]; }
  bool has_rows() const final { return means_.has_weight(); }

 protected:
  Means means_;

 private:
  Communicator& ranks_;
};

class RegressionMetrics final : public MeanMetrics {
 public:
  explicit RegressionMetrics(Communicator& ranks) : MeanMetrics(2, ranks) {}

  void add(const ScoredRows& rows) override {
    for (std::size_t row = 0; row < rows.weights.size(); ++row) {
      const double error = double{rows.outputs[row]} - rows.targets[row];
      means_.add(std::array{error * error, std::abs(error)}, rows.weights[row]);
    }
  }

  Metrics metrics() const override { return {{"rmse", std::sqrt(loss())}, {"mae", means_[1]}}; }
};

class InBatchMetrics final : public MeanMetrics {
 public:
  InBatchMetrics(const std::vector<Index>& top_k, Communicator& ranks)
      : MeanMetrics(kFirstHit + top_k.size(), ranks), top_k_(top_k) {}

  void add(const ScoredRows& rows) override {
    std::vector<double> terms(kFirstHit + top_k_.size());
    for (std::size_t row = 0; row < rows.weights.size(); ++row) {
      const double rank = rows.outputs[2 * row + 1];
      terms[kLoss] = rows.outputs[2 * row];
      terms[kReciprocal] = 1 / rank;
      for (std::size_t k = 0; k < top_k_.size(); ++k) {
        terms[kFirstHit + k] = rank <= static_cast<double>(top_k_[k]) ? 1 : 0;
      }
      means_.add(terms, rank > 0 ? rows.weights[row] : 0);
    }
  }

  Metrics metrics() const override {
    Metrics metrics{{"loss", loss()}};
    for (std::size_t k = 0; k < top_k_.size(); ++k) {
      metrics.emplace_back(fmt::format("hr@{}", top_k_[k]), means_[kFirstHit + k]);
    }
    metrics.emplace_back("mrr", means_[kReciprocal]);
    return metrics;
  }

 private:
  enum Term : std::uint8_t { kLoss, kReciprocal, kFirstHit };

  std::vector<Index> top_k_;
};

}  // namespace

std::unique_ptr<HeadMetrics> make_head_metrics(RowHead::Kind kind, const HeadMetrics::Choices& choices,
                                               Communicator& ranks) {
  if (kind == RowHead::Kind::binary) {
    return std::make_unique<BinaryMetrics>(choices.grouped, ranks);
  }
  if (kind == RowHead::Kind::regression) {
    return std::make_unique<RegressionMetrics>(ranks);
  }
  return std::make_unique<InBatchMetrics>(choices.top_k, ranks);
}

}  // namespace shoal
