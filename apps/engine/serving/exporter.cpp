#include "shoal/engine/serving/exporter.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>

#include "shoal/engine/dense_state.h"
#include "shoal/engine/saved_moments.h"
#include "shoal/engine/saved_run.h"
#include "shoal/engine/serving/served_graph.h"
#include "shoal/io/loose_cells.h"
#include "shoal/io/row_finishing.h"
#include "shoal/io/side/side_table.h"

namespace shoal {
namespace {

// The values of a flag that applies to all tables, or to one.
class ByTable {
 public:
  ByTable(std::string_view flag, const std::vector<std::string>& given,
          const std::vector<std::string>& tables) {
    for (const std::string& text : given) {
      const std::size_t sign = text.find('=');
      const std::string table = sign == std::string::npos ? "" : text.substr(0, sign);
      require(sign == std::string::npos || std::ranges::count(tables, table) > 0,
              "{}: the model has no table '{}'{}", flag, printable(table), suggest(table, tables));
      values_[table] = text.substr(sign + 1);
    }
  }

  std::string of(const std::string& table, const std::string& usual) const {
    const auto found = values_.find(values_.contains(table) ? table : "");
    return found != values_.end() ? found->second : usual;
  }

 private:
  std::map<std::string, std::string> values_;
};

Precision read_precision(const std::string& text) {
  const std::optional<Precision> precision = precision_named(text);
  if (!precision) {
    refuse("--precision: unknown value '{}'{}", printable(text), suggest(text, precision_names()));
  }
  return *precision;
}

double read_fraction(const std::string& text) {
  double fraction = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), fraction).ptr;
  require(end == text.data() + text.size() && fraction > 0 && fraction <= 1,
          "--keep: expected a fraction above 0 and up to 1, found '{}'", printable(text));
  return fraction;
}

// The ids that a table can be asked for, if all its columns are fixed.
std::optional<std::set<Id>> constant_ids(const Description& description, const Program& program,
                                         const std::string& table) {
  std::set<Id> ids;
  for (const ModelNode& node : program.nodes) {
    if (node.table != table) {
      continue;
    }
    RowFormat format = description.program_for({}, node.inputs).format();
    const auto is_fixed = [](const ColumnSpec& column) {
      return column.constant || !column.of.empty();
    };
    const auto is_column = [&](const std::string& input) {
      return std::ranges::count(format.columns, input, &ColumnSpec::name) > 0;
    };
    if (!std::ranges::all_of(node.inputs, is_column) || !std::ranges::all_of(format.columns, is_fixed)) {
      return {};
    }
    RowBlock row = format.empty_block();
    row.rows = 1;
    apply_constants(format, row, 0);
    RowFinisher(format, [&](const ColumnSpec& spec) {
      return moments_in(description.state().sums, spec);
    }).finish(row);
    for (const RowColumn& column : row.columns) {
      ids.insert(column.ids.begin(), column.ids.end());
    }
    // What a bucket that is hidden from candidates has there.
    ids.insert(-1);
  }
  return ids;
}

std::vector<TableExport> plan_tables(const ExportRequest& request, const CheckpointReader& checkpoint,
                                     const Description& description) {
  const Program program = description.program_for(description.outputs());
  const auto is_ranked = [&](const std::string& table) {
    return program.retrieves() && program.outputs.front().items == table;
  };
  std::vector<std::string> names;
  for (const TableSchema& table : checkpoint.tables()) {
    if (is_ranked(table.name) || std::ranges::count(program.nodes, table.name, &ModelNode::table) > 0) {
      names.push_back(table.name);
    }
  }
  const ByTable precisions("--precision", request.precisions, names);
  const ByTable keeps("--keep", request.keeps, names);
  std::vector<TableExport> tables;
  tables.reserve(names.size());
  for (const std::string& name : names) {
    tables.emplace_back(
        checkpoint, *std::ranges::find(checkpoint.tables(), name, &TableSchema::name),
        TableExport::Choices{
            read_precision(precisions.of(name, "fp32")), read_fraction(keeps.of(name, "1")), request.keep_by,
            is_ranked(name) ? std::nullopt : constant_ids(description, program, name), is_ranked(name)});
  }
  return tables;
}

// Declaring the graph as a reader will shows that one can.
void write_dense(Context& context, const CheckpointReader& checkpoint, const std::vector<Program>& programs,
                 ModelWriter& model) {
  TableWidths widths;
  for (const TableSchema& table : checkpoint.tables()) {
    widths[table.name] = table.dim;
  }
  std::set<std::string> written;
  for (const Program& program : programs) {
    ServedGraph served(context, program, widths);
    for (const ParameterStore* store : {&served.graph().parameters(), &served.graph().statistics()}) {
      for (const Parameter& parameter : store->all()) {
        if (written.insert(parameter.name).second) {
          model.add_dense(saved_record(parameter, checkpoint.dense(parameter.name)));
        }
      }
    }
  }
}

void write_sides(const std::vector<Program>& programs, const Description& description, ModelWriter& model) {
  std::vector<std::string> columns;
  for (const Program& program : programs) {
    std::ranges::transform(program.format().columns, std::back_inserter(columns), &ColumnSpec::name);
  }
  const RowFormat format = description.program_for({}, columns).format();
  for (const SideSpec& side : format.sides) {
    try {
      model.add_side(side.name, SideTable::store(format, side));
    } catch (const InputError& error) {
      refuse("{}; the model holds its side tables, so name this one with --set data.side.{}.file=FILE",
             error.what(), side.name);
    }
  }
}

void refuse_other_files_as_target(const std::filesystem::path& model) {
  std::error_code ignored;
  const std::string name = std::filesystem::weakly_canonical(model, ignored).filename().string();
  require(name != "checkpoint.h5" && !(name.starts_with("step-") && name.find("-rank-") != std::string::npos),
          "{}: a checkpoint's files have such names; choose another for the model", model.string());
  const bool holds_other = std::filesystem::is_regular_file(model, ignored) &&
                           !std::filesystem::is_empty(model, ignored) && !means_model(model);
  require(!holds_other, "{}: this is no model, and would be lost; remove it, or choose another name",
          model.string());
}

}  // namespace

std::string export_model(const ExportRequest& request) {
  refuse_other_files_as_target(request.model);
  const CheckpointReader checkpoint(request.step_folder);
  const std::unique_ptr<Communicator> alone = make_solo_communicator();
  const std::unique_ptr<Device> cpu = make_cpu_device(1);
  Context context(*alone, *cpu, Context::Rehearsal{});
  Job job = saved_job(1, checkpoint.state(), request.step_folder.string(), request.assignments);
  Model declared(context, job);
  require_saved_model(job, checkpoint.state(), request.step_folder.string());

  const std::string text = describe_run(job, declared, checkpoint.state(), request.graph);
  const Description description(text, request.model.string());
  std::vector<TableExport> tables = plan_tables(request, checkpoint, description);
  ModelWriter model(request.model, checkpoint.state().step, text);
  const std::vector programs{description.program_for(description.outputs()),
                             description.program_to_evaluate()};
  write_dense(context, checkpoint, programs, model);
  write_sides(programs, description, model);

  DataCache scratch(job.data.cache);
  float largest = 0;
  for (TableExport& table : tables) {
    table.survey(scratch);
    largest = std::max(largest, table.largest_fp8());
  }
  // FBGEMM has one kind of fp8 for all tables.
  const Fp8 fp8 = largest > 0 ? Fp8::fitting(largest) : Fp8{};
  nlohmann::ordered_json summary{
      {"step", checkpoint.state().step}, {"bytes", 0}, {"tables", nlohmann::ordered_json::object()}};
  for (const TableExport& table : tables) {
    const StoredTable stored = table.write(model, fp8);
    if (stored.rows == 0) {
      context.warn({fmt::format("table '{}' has no rows, so it gives only zeros", stored.name)});
    }
    summary["tables"][stored.name] = {{"precision", name_of(static_cast<Precision>(stored.precision))},
                                      {"rows", stored.rows},
                                      {"trained_rows", stored.trained_rows}};
  }
  model.commit();
  summary["bytes"] = std::filesystem::file_size(request.model);
  return summary.dump();
}

}  // namespace shoal
