#include "shoal/engine/inspection.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "shoal/engine/data_report.h"
#include "shoal/engine/serving/model_report.h"
#include "shoal/framework/error.h"
#include "shoal/framework/suggest.h"
#include "shoal/framework/wording.h"
#include "shoal/io/model_file.h"

namespace shoal {
namespace {

using Json = nlohmann::ordered_json;

Json describe_table(const CheckpointReader& checkpoint, const TableSchema& table) {
  Json description = {{"rows", checkpoint.rows(table.name)}, {"dim", table.dim}};
  if (table.has_waiting) {
    description["waiting"] = checkpoint.waiting(table.name);
  }
  if (table.sketch_words > 0) {
    description["sketch_words"] = table.sketch_words;
  }
  return description;
}

Json describe_checkpoint(const std::filesystem::path& path, bool verify) {
  const std::filesystem::path step_folder = find_checkpoint(path);
  require(!step_folder.empty(), "{}: there is no checkpoint here", path.string());
  const CheckpointReader checkpoint(step_folder);
  if (verify) {
    checkpoint.verify();
  }
  Json tables = Json::object();
  for (const TableSchema& table : checkpoint.tables()) {
    tables[table.name] = describe_table(checkpoint, table);
  }
  Json dense = Json::object();
  Index dense_parameters = 0;
  for (const DenseRecord& record : checkpoint.dense()) {
    dense[record.name] = record.shape;
    dense_parameters += count_of(record.values);
  }
  return {{"kind", "checkpoint"},
          {"path", step_folder.string()},
          {"format_version", checkpoint.format_version()},
          {"step", checkpoint.state().step},
          {"ranks", checkpoint.saved_ranks()},
          {"bases", checkpoint.bases()},
          {"verified", verify},
          {"dense_parameters", dense_parameters},
          {"tables", tables},
          {"dense", dense},
          {"job", checkpoint.state().job}};
}

// A run that has not saved yet, or a damaged step, must not be taken for a folder of data.
bool means_checkpoint(const std::filesystem::path& path) {
  std::error_code error;
  if (!std::filesystem::is_directory(path, error)) {
    return path.extension() == ".h5";
  }
  const std::filesystem::directory_iterator entries(path, error);
  return entries == end(entries) || !find_checkpoint(path).empty() ||
         std::any_of(begin(entries), end(entries), [](const std::filesystem::directory_entry& entry) {
           return entry.path().extension() == ".h5" || entry.path().filename() == "checkpoints";
         });
}

Json describe(const InspectRequest& request) {
  if (request.paths.size() == 1 && means_model(request.paths.front())) {
    return describe_model(request.paths.front(), request.verify);
  }
  if (request.paths.size() == 1 && means_checkpoint(request.paths.front())) {
    return describe_checkpoint(request.paths.front(), request.verify);
  }
  return describe_data(request.paths, request.delimiter, request.rows);
}

std::string columns_as_text(const Json& columns) {
  constexpr const char* kLine = "{:>4}  {:<{}}  {:<7}  {:>7}  {:>8}  {}";
  std::vector<std::string> names;
  std::size_t width = 4;
  for (const Json& column : columns) {
    names.push_back(
        shortened(printable(column["name"].is_null() ? "" : column["name"].get<std::string>()), 40));
    width = std::max(width, names.back().size());
  }
  std::string text = fmt::format(kLine, "", "name", width, "type", "missing", "distinct", "first values");
  for (std::size_t place = 0; place < names.size(); ++place) {
    const Json& column = columns[place];
    std::vector<std::string> values;
    for (const Json& value : column["values"]) {
      values.push_back(shortened(value.dump(-1, ' ', false, Json::error_handler_t::replace), 30));
    }
    if (column.contains("left_out")) {
      values.push_back(fmt::format("(left out: {})", column["left_out"].get<std::string>()));
    }
    if (column.contains("remark")) {
      values.push_back(fmt::format("({})", column["remark"].get<std::string>()));
    }
    text += '\n' + fmt::format(kLine, place + 1, names[place], width,
                               column["type"].is_null() ? "-" : column["type"].get<std::string>(),
                               fmt::format("{:.1f}%", 100 * column["missing"].get<double>()),
                               column["distinct"].get<Index>(), fmt::join(values, " "));
  }
  return text;
}

// Names in files need not be valid UTF-8.
std::string dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string as_text(const Json& report) {
  std::vector<std::string> lines;
  for (const auto& [key, value] : report.items()) {
    if (value.is_object()) {
      lines.push_back(key);
      for (const auto& [name, member] : value.items()) {
        lines.push_back(fmt::format("  {:<36} {}", name, dump(member)));
      }
    } else if (key == "columns") {
      lines.push_back('\n' + columns_as_text(value));
    } else if (key == "job") {
      lines.push_back(fmt::format("job\n{}", value.get<std::string>()));
    } else {
      lines.push_back(
          fmt::format("{:<22} {}", key,
                      value.is_string() && key != "delimiter" ? value.get<std::string>() : dump(value)));
    }
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

}  // namespace

std::string inspect(const InspectRequest& request) {
  const Json report = describe(request);
  return request.as_json ? dump(report) : as_text(report);
}

}  // namespace shoal
