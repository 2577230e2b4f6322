#include "shoal/engine/doctor/verdict.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "shoal/engine/text_table.h"

namespace shoal::doctor {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kStatusWidth = 9;
constexpr int kCheckWidth = 19;

const char* name_of(Status status) {
  constexpr std::array kNames{"ok", "warning", "failed"};
  return kNames[static_cast<std::size_t>(status)];
}

Json json_of(const Finding& finding) {
  Json json{{"check", finding.check}, {"status", name_of(finding.status)}, {"message", finding.message}};
  if (!finding.advice.empty()) {
    json["advice"] = finding.advice;
  }
  for (const auto& [name, value] : finding.figures) {
    json["figures"][name] = value;
  }
  return json;
}

Json json_of(const RankFacts& facts, Index rank) {
  Json json{{"rank", rank},           {"host", facts.host},
            {"cpus", facts.cpus},     {"threads", facts.threads},
            {"device", facts.device}, {"memory_bytes", facts.memory_bytes}};
  if (facts.gpu) {
    json["bus_id"] = facts.gpu->bus_id;
    json["driver"] = facts.gpu->driver;
  }
  return json;
}

}  // namespace

std::string to_text(const Finding& finding) {
  std::string text =
      fmt::format("{:{}}{:{}}", name_of(finding.status), kStatusWidth, finding.check, kCheckWidth);
  for (const char letter :
       finding.advice.empty() ? finding.message : finding.message + "\n" + finding.advice) {
    text += letter;
    if (letter == '\n') {
      text.append(kStatusWidth + kCheckWidth, ' ');
    }
  }
  return text;
}

std::string to_text(const Roster& roster) {
  std::vector<std::vector<std::string>> rows{{"rank", "host", "CPUs", "threads", "memory", "device"}};
  for (Index rank = 0; rank < count_of(roster); ++rank) {
    const RankFacts& facts = roster[rank];
    rows.push_back({std::to_string(rank), facts.host, as_ranges(facts.cpus), std::to_string(facts.threads),
                    describe_bytes(facts.memory_bytes),
                    facts.gpu ? fmt::format("{} at {}", facts.device, facts.gpu->bus_id) : facts.device});
  }
  return text_table(rows, kStatusWidth + kCheckWidth);
}

std::string to_json(const Findings& findings, const Roster& roster) {
  Json json{{"ok", count_with(findings, Status::failed) == 0},
            {"findings", Json::array()},
            {"ranks", Json::array()}};
  for (const Finding& finding : findings) {
    json["findings"].push_back(json_of(finding));
  }
  for (Index rank = 0; rank < count_of(roster); ++rank) {
    json["ranks"].push_back(json_of(roster[rank], rank));
  }
  // A path need not be UTF-8.
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Index count_with(const Findings& findings, Status status) {
  return std::ranges::count(findings, status, &Finding::status);
}

}  // namespace shoal::doctor
