// The optimizers as the textbooks write them, in double precision.
#pragma once

#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "shoal/optim/update_rule.h"

namespace shoal::testing {

// A row's weights, and its optimizer state by the names that checkpoints use.
struct PlainRow {
  std::vector<double> weights;
  std::map<std::string, std::vector<double>> state;

  bool operator==(const PlainRow&) const = default;
};

inline PlainRow fresh_row(const UpdateRule& rule, std::vector<double> weights) {
  PlainRow row{std::move(weights)};
  for (const std::string& name : rule.state_names()) {
    row.state[name].resize(rule.kind == UpdateRule::Kind::rowwise_adagrad ? 1 : row.weights.size());
  }
  return row;
}

inline void apply_plainly(const UpdateRule& rule, Index step, std::vector<double> gradient, PlainRow& row) {
  using Kind = UpdateRule::Kind;
  const double rate = rule.schedule.at(step);
  const std::size_t width = gradient.size();
  for (std::size_t c = 0; c < width; ++c) {
    if (rule.kind == Kind::adamw) {
      row.weights[c] *= 1 - rate * rule.weight_decay;
    } else {
      gradient[c] += rule.weight_decay * row.weights[c];
    }
  }
  std::vector<double>& w = row.weights;
  const std::vector<double>& g = gradient;

  if (rule.kind == Kind::sgd) {
    std::vector<double> forgotten(width);
    std::vector<double>& m = rule.momentum == 0 ? forgotten : row.state.at("momentum");
    for (std::size_t c = 0; c < width; ++c) {
      m[c] = rule.momentum * m[c] + g[c];
      w[c] -= rate * m[c];
    }
  } else if (rule.kind == Kind::adagrad) {
    std::vector<double>& s = row.state.at("sum_of_squares");
    for (std::size_t c = 0; c < width; ++c) {
      s[c] += g[c] * g[c];
      w[c] -= rate * g[c] / (std::sqrt(s[c]) + rule.epsilon);
    }
  } else if (rule.kind == Kind::rowwise_adagrad) {
    double& s = row.state.at("row_sum_of_squares").front();
    for (std::size_t c = 0; c < width; ++c) {
      s += g[c] * g[c] / static_cast<double>(width);
    }
    for (std::size_t c = 0; c < width; ++c) {
      w[c] -= rate * g[c] / (std::sqrt(s) + rule.epsilon);
    }
  } else if (rule.kind == Kind::ftrl) {
    std::vector<double>& n = row.state.at("ftrl_n");
    std::vector<double>& z = row.state.at("ftrl_z");
    for (std::size_t c = 0; c < width; ++c) {
      const double sigma = (std::sqrt(n[c] + g[c] * g[c]) - std::sqrt(n[c])) / rate;
      z[c] += g[c] - sigma * w[c];
      n[c] += g[c] * g[c];
      const double shrunk = std::abs(z[c]) <= rule.l1 ? 0 : z[c] - std::copysign(rule.l1, z[c]);
      w[c] = -shrunk / ((rule.beta + std::sqrt(n[c])) / rate + rule.l2);
    }
  } else {
    std::vector<double>& m = row.state.at("first_moment");
    std::vector<double>& v = row.state.at("second_moment");
    const double m_bias = 1 - std::pow(rule.beta1, step);
    const double v_bias = 1 - std::pow(rule.beta2, step);
    for (std::size_t c = 0; c < width; ++c) {
      m[c] = rule.beta1 * m[c] + (1 - rule.beta1) * g[c];
      v[c] = rule.beta2 * v[c] + (1 - rule.beta2) * g[c] * g[c];
      w[c] -= rate * (m[c] / m_bias) / (std::sqrt(v[c] / v_bias) + rule.epsilon);
    }
  }
}

// One of each. The large epsilon keeps a gradient near zero from magnifying its rounding error.
inline std::vector<UpdateRule> every_rule(double weight_decay) {
  using Kind = UpdateRule::Kind;
  std::vector<UpdateRule> rules;
  for (const Kind kind :
       {Kind::sgd, Kind::sgd, Kind::adagrad, Kind::rowwise_adagrad, Kind::adam, Kind::adamw, Kind::ftrl}) {
    rules.push_back({kind, {0.05, 2}, 0.8, 0.9, 0.02, weight_decay, 0, 0.5, 0.3, 0.7});
  }
  rules[1].momentum = 0.6;
  return rules;
}

}  // namespace shoal::testing
