#include "shoal/engine/reference/wording.h"

#include <fmt/ranges.h>

#include <cmath>
#include <limits>

#include "shoal/engine/reference/probes.h"

namespace shoal::reference {
namespace {

// Large powers of two as such, and no needless digits.
std::string number_phrase(const std::string& toml) {
  constexpr double kLarge = 1e5;
  const double number = std::stod(toml);
  int exponent = 0;
  if (number > kLarge && std::frexp(number, &exponent) == 0.5) {
    return fmt::format("2^{}", exponent - 1);
  }
  std::string text = fmt::format("{}", number);
  if (const std::string brief = fmt::format("{:.0e}", number);
      number > kLarge && std::stod(brief) == number) {
    text = brief;
  }
  if (const std::size_t mark = text.find('e'); mark != std::string::npos) {
    text = fmt::format("{}e{}", text.substr(0, mark), std::stoi(text.substr(mark + 1)));
  }
  return text;
}

// Nothing for the limits of fp32, which say only that the number is kept as one.
std::string bound_phrase(const std::string& toml) {
  const bool is_worth_telling =
      !toml.empty() && std::abs(std::stod(toml)) < std::numeric_limits<float>::max();
  return is_worth_telling ? number_phrase(toml) : "";
}

std::string range_phrase(const KeyEntry& entry) {
  const std::string low = bound_phrase(entry.low);
  const std::string high = bound_phrase(entry.high);
  const std::string& rule = entry.range_rule;
  if (low.empty() && high.empty()) {
    return rule;
  }
  if (rule.empty() && (low.empty() || high.empty())) {
    return low.empty() ? "at most " + high : "at least " + low;
  }
  return fmt::format("{} to {}", low.empty() ? rule : low, high.empty() ? rule : high);
}

}  // namespace

std::string section_title(const Section& section) {
  if (section.table == kLayerTable) {
    return "[[layers]]";
  }
  return section.table.empty() ? "Top level" : fmt::format("[{}]", section.table);
}

std::string values_phrase(const KeyEntry& entry) {
  if (!entry.choices.empty()) {
    return fmt::format(R"(`"{}"`)", fmt::join(entry.choices, R"("`, `")"));
  }
  const std::string range = range_phrase(entry);
  return fmt::format("{}{}{}", fmt::join(entry.types, " or "), range.empty() ? "" : ", ", range);
}

std::string default_phrase(const KeyEntry& entry) {
  if (entry.is_required) {
    return kRequired;
  }
  if (!entry.fallback) {
    return entry.default_rule.empty() ? "none" : entry.default_rule;
  }
  const bool is_number = entry.fallback->find_first_not_of("0123456789.e+-") == std::string::npos;
  return is_number ? number_phrase(*entry.fallback) : fmt::format("`{}`", *entry.fallback);
}

std::set<DataKind> all_data_kinds() {
  return {kDataKinds.begin(), kDataKinds.end()};
}

std::string_view name_of(DataKind data) {
  constexpr std::array kNames{"rows", "retrieval", "candidates"};
  return kNames[static_cast<std::size_t>(data)];
}

std::string data_phrase(const std::set<DataKind>& data) {
  if (data == all_data_kinds()) {
    return "";
  }
  if (data == std::set{DataKind::retrieval, DataKind::candidates}) {
    return "event logs";
  }
  std::vector<std::string_view> names;
  names.reserve(data.size());
  for (const DataKind kind : data) {
    names.push_back(name_of(kind));
  }
  return fmt::format("{}", fmt::join(names, " and "));
}

std::string meaning_phrase(const KeyEntry& entry, const std::set<DataKind>& usual) {
  std::vector<std::string> limits;
  if (!entry.owner_types.empty()) {
    limits.push_back(fmt::format("of `{}`", fmt::join(entry.owner_types, "`, `")));
  }
  if (entry.data != usual) {
    limits.push_back("for " + data_phrase(entry.data));
  }
  return limits.empty() ? entry.meaning : fmt::format("{}: {}", fmt::join(limits, ", "), entry.meaning);
}

std::string without_links(std::string markdown) {
  for (std::size_t middle = markdown.find("]("); middle != std::string::npos; middle = markdown.find("](")) {
    const std::size_t begin = markdown.rfind('[', middle);
    const std::size_t end = markdown.find(')', middle);
    if (begin == std::string::npos || end == std::string::npos) {
      break;
    }
    markdown.erase(middle, end + 1 - middle);
    markdown.erase(begin, 1);
  }
  return markdown;
}

}  // namespace shoal::reference
