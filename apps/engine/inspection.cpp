#include "shoal/engine/inspection.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "shoal/framework/error.h"
#include "shoal/io/checkpoint.h"
#include "shoal/io/event_log.h"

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
          {"verified", verify},
          {"dense_parameters", dense_parameters},
          {"tables", tables},
          {"dense", dense},
          {"job", checkpoint.state().job}};
}

Json describe_events(const std::filesystem::path& path) {
  const EventLog log = read_event_log({path.string()}, {});
  Index longest = 0;
  for (std::size_t user = 0; user < log.users.size(); ++user) {
    longest = std::max(longest, log.offsets[user + 1] - log.offsets[user]);
  }
  const auto [first, last] = std::minmax_element(log.times.begin(), log.times.end());
  return {{"kind", "events"},
          {"path", path.string()},
          {"events", log.items.size()},
          {"users", log.users.size()},
          {"items", log.catalogue.size()},
          {"items_with_text_ids", log.item_names.size()},
          {"most_events_of_a_user", longest},
          {"first_time", *first},
          {"last_time", *last},
          {"warnings", log.warnings}};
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
    } else if (key == "job") {
      lines.push_back(fmt::format("job\n{}", value.get<std::string>()));
    } else {
      lines.push_back(
          fmt::format("{:<22} {}", key, value.is_string() ? value.get<std::string>() : dump(value)));
    }
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

}  // namespace

std::string inspect(const std::filesystem::path& path, bool verify, bool as_json) {
  std::error_code ignored;
  const bool is_checkpoint = std::filesystem::is_directory(path, ignored) || path.extension() == ".h5";
  const Json report = is_checkpoint ? describe_checkpoint(path, verify) : describe_events(path);
  return as_json ? dump(report) : as_text(report);
}

}  // namespace shoal
