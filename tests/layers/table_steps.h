// Tables, their readers and their steps as host data, the same for any number of ranks.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "shoal/layers/embedding/table_spec.h"
#include "support/plain_rule.h"

namespace shoal::testing {

// What looks ids up in a table. A source is an `IdSource`, whose rows are summed for each token.
struct Reader {
  enum class Kind : std::uint8_t { single, sum, mean, source };

  Index table = 0;
  Kind kind = Kind::single;
  bool weighted = false;
};

struct TableSetup {
  std::vector<TableSpec> tables;
  std::vector<Reader> readers;
  double clip = 0;  // With 0 the update is fused with the sum.
  bool ahead = true;
  bool tuned = true;
  Index ranks_per_node = 0;  // With 0 the exchange has one level.
  DType activations = DType::f32;
};

constexpr RandomKey kTableSeed(1);

// What one token asks of one reader, and the gradient of the answer.
struct Ask {
  std::vector<Id> ids;
  std::vector<float> gradient;
  std::vector<float> weights;             // If the reader is weighted.
  std::vector<std::int32_t> occurrences;  // If it is a source.
};

struct Token {
  int home = 0;  // Its rank, modulo the number of ranks.
  std::vector<Ask> asks;
  std::int64_t time = 0;
};

struct TableStep {
  Index step = 0;
  std::vector<Token> tokens;
  bool training = true;
  bool announced = true;  // Whether the training step before it knows of it.
  Index padding = 0;      // Unused tokens on each rank, and unused places in its bags.
  std::int64_t wall_time = 0;
};

struct Answer {
  std::vector<double> values;
  Index missing = 0;  // Of a source: the ids that have no row.

  bool operator==(const Answer&) const = default;
};

// By the token's number in the step, and then by reader. A source has no values in evaluation.
using Answers = std::map<Index, std::vector<Answer>>;

struct TableEntry {
  PlainRow row;  // Empty for an id that waits.
  std::int64_t count = 0;
  std::int64_t last_seen = 0;

  bool operator==(const TableEntry&) const = default;
};

struct TableImage {
  std::map<Id, TableEntry> rows;
  std::map<Id, TableEntry> waiting;

  bool operator==(const TableImage&) const = default;
};

inline TableSpec sgd_table(const std::string& name, Index dim, double rate = 0.5) {
  return {name, dim, Initializer::uniform(1), {UpdateRule::Kind::sgd, {rate}}};
}

// For a setup with one reader: a token for each id, all with the same gradient.
inline std::vector<Token> tokens_of(const std::vector<Id>& ids, const std::vector<float>& gradient,
                                    int home = 0) {
  std::vector<Token> tokens;
  tokens.reserve(ids.size());
  for (const Id id : ids) {
    tokens.push_back({home, {{{id}, gradient}}});
  }
  return tokens;
}

inline std::vector<Token> joined(std::vector<Token> first, const std::vector<Token>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline std::vector<Id> id_range(Id first, Index count, Id stride = 1) {
  std::vector<Id> ids(count);
  for (Index i = 0; i < count; ++i) {
    ids[i] = first + i * stride;
  }
  return ids;
}

}  // namespace shoal::testing
