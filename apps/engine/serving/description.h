// What an exported model is, apart from its weights. It is stored as TOML; docs/models.md has the keys.
#pragma once

#include <set>

#include "shoal/engine/job.h"
#include "shoal/io/model_file.h"

namespace shoal {

struct ModelNode {
  std::string name;
  std::string type;
  std::vector<std::string> inputs;   // Columns, and outputs of earlier nodes.
  std::vector<std::string> outputs;  // Its name, unless it has several or none.
  std::string table;                 // If it reads one.
  std::string keys;                  // TOML: the type, and all that its factory reads.

  // Takes the other keys of `entry`.
  static ModelNode of(std::string name, std::vector<std::string> inputs, Options entry);
  std::string to_toml(std::string_view list) const;
};

struct ModelOutput {
  enum class Kind : std::uint8_t {
    probability,  // The sigmoid of its input.
    value,
    dot,        // Of a query and an item's vector.
    top_items,  // Its input is the query for the unit rows of a table.
  };

  std::string name;
  Kind kind = Kind::value;
  std::vector<std::string> inputs;
  std::string items;  // The column of the item of a `dot`, or the table of `top_items`.

  std::string type() const;
  std::string to_toml() const;
};

// What some values are made from.
struct Trace {
  Trace(std::span<const ModelNode> all, const std::vector<std::string>& values);

  std::vector<ModelNode> nodes;  // In their order.
  std::set<std::string> columns;
};

// The part of a model that one task needs. Its job has no other columns.
struct Program {
  std::string origin;
  Job job;
  std::vector<ModelNode> nodes;
  std::vector<ModelOutput> outputs;

  const RowFormat& format() const { return job.data.rows ? *job.data.rows : job.data.format.features; }
  RowFormat& format() { return job.data.rows ? *job.data.rows : job.data.format.features; }
  bool retrieves() const { return !outputs.empty() && outputs.front().kind == ModelOutput::Kind::top_items; }
  // The names or numbers of the columns of a file that it needs, beside an event's user, item and time.
  std::vector<std::string> sources() const;
};

class Description {
 public:
  // `assignments` are as for `--set`, and may change only where data are and how they are written. The
  // `sides` stand in for their files, unless those are set.
  Description(const std::string& toml, std::string origin, const std::vector<std::string>& assignments = {},
              std::map<std::string, StoredSide> sides = {});

  const std::vector<ModelNode>& nodes() const { return nodes_; }
  const std::vector<ModelOutput>& outputs() const { return outputs_; }
  // Of the training data: their moments and their way of writing.
  const RunState& state() const { return state_; }
  const Job& job() const { return job_; }

  // It also reads `more_columns`.
  Program program_for(std::vector<ModelOutput> outputs,
                      const std::vector<std::string>& more_columns = {}) const;
  // With the losses, which give the metrics, and the columns that they read.
  Program program_to_evaluate() const;

 private:
  void take_graph(Options& options);
  Job read(Options options, const std::vector<std::string>& assignments,
           const std::map<std::string, StoredSide>& sides);
  Program narrowed(const std::vector<std::string>& values) const;
  SpareColumns spare_columns(const RowFormat& narrowed) const;

  std::string origin_;
  std::vector<ModelNode> nodes_, losses_;
  std::vector<ModelOutput> outputs_;
  std::map<std::string, std::string> constants_;
  RunState state_;
  bool sets_bad_rows_ = false;
  bool moves_columns_ = false;  // The places that training had then say nothing.
  Job job_;
};

}  // namespace shoal
