#include "shoal/engine/first_columns.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "shoal/engine/list_toml.h"
#include "shoal/framework/error.h"
#include "shoal/framework/options_tree.h"
#include "shoal/io/column_options.h"
#include "shoal/io/ids.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

using options_tree::string_toml;
using Type = ColumnSpec::Type;

// Whether a range from `first` has `name` after this many steps.
bool is_in_range(const std::string& first, Index steps, const std::string& name) {
  const std::size_t stem = first.find_last_not_of("0123456789") + 1;
  const Index number = short_number(std::string_view(first).substr(stem));
  return number >= 0 &&
         name == fmt::format("{}{:0{}}", first.substr(0, stem), number + steps, first.size() - stem);
}

std::vector<std::string> with_ranges(const std::vector<std::string>& names) {
  constexpr Index kShortestRange = 3;
  std::vector<std::string> shorter;
  for (Index first = 0; first < count_of(names);) {
    Index length = 1;
    while (first + length < count_of(names) && is_in_range(names[first], length, names[first + length])) {
      ++length;
    }
    const bool is_range = length >= kShortestRange;
    shorter.push_back(is_range ? names[first] + ".." + names[first + length - 1] : names[first]);
    first += is_range ? length : 1;
  }
  return shorter;
}

// Columns of the files that become one of the job.
struct Bundle {
  std::vector<std::string> sources;
  std::set<std::string> missing;

  void add(const std::string& source, const ColumnGuess& column) {
    for (Index entry = 1; entry <= column.width; ++entry) {
      sources.push_back(column.width == 1 ? source : fmt::format("{}.{}", source, entry));
    }
    missing.insert(column.spec.missing.begin(), column.spec.missing.end());
  }
};

class ColumnWriter {
 public:
  ColumnWriter(const DataSample& sample, const DataGuess& guess) : sample_(sample), guess_(guess) {}

  FirstColumns write() && {
    write_target();
    for (std::size_t place = 0; place < guess_.columns.size(); ++place) {
      if (place != guess_.target) {
        take(place);
      }
    }
    write_bundle("numbers", Type::number, plain_numbers_, ", standardize = true", result_.numbers);
    write_bundle("amounts", Type::number, amounts_, ", log1p = true, standardize = true", result_.numbers);
    write_bundle("categories", Type::id, ids_, "", result_.ids);
    result_.toml += whole_numbers_.sources.empty() ? "" : "# Whole numbers may stand for things too.\n";
    write_bundle("levels", Type::id, whole_numbers_, "", result_.ids);
    require(!result_.numbers.empty() || !result_.ids.empty() || !result_.lists.empty(),
            "{}: no other column can help to predict {}; `shoal inspect` says why", sample_.name,
            shown_name(sample_, *guess_.target));
    result_.toml += comments_;
    return std::move(result_);
  }

 private:
  void write_column(std::string_view name, Type type, Bundle bundle, std::string_view keys) {
    const std::vector<std::string> from = with_ranges(bundle.sources);
    // A number is missing in the usual spellings without being told.
    std::erase_if(bundle.missing,
                  [&](const std::string& text) { return type == Type::number && looks_missing(text); });
    const std::string missing =
        bundle.missing.empty() ? ""
                               : ", missing = " + list_toml({bundle.missing.begin(), bundle.missing.end()});
    result_.toml +=
        fmt::format("{} = {{ type = \"{}\", from = {}{}{} }}\n", name, name_of(type),
                    from.size() == 1 ? string_toml(from.front()) : list_toml(from), keys, missing);
  }

  void write_bundle(const std::string& name, Type type, const Bundle& bundle, std::string_view keys,
                    std::vector<std::string>& names) {
    if (!bundle.sources.empty()) {
      write_column(name, type, bundle, keys);
      names.push_back(name);
    }
  }

  void write_target() {
    const ColumnGuess& target = guess_.columns[*guess_.target];
    result_.is_regression = target.spec.type == Type::number;
    std::string keys;
    if (result_.is_regression) {
      require(target.missing_rows == 0, "--label: {} of {} is missing in some rows, which would count as 0",
              shown_name(sample_, *guess_.target), sample_.name);
      result_.toml += "# Standardised, so the errors are in standard deviations.\n";
      keys = ", standardize = true";
    } else if (target.spec.positive_from) {
      keys = fmt::format(", positive_from = {}", *target.spec.positive_from);
    }
    write_column("label", target.spec.type, {{source_of(sample_, *guess_.target)}}, keys);
  }

  void take(std::size_t place) {
    const ColumnGuess& column = guess_.columns[place];
    const std::string source = source_of(sample_, place);
    // Only a name can pick an entry of a list.
    const bool lacks_name = column.width > 1 && source != sample_.columns[place].name;
    if (!column.remark.empty()) {
      comments_ += fmt::format("# {}: {}.\n", shown_name(sample_, place), column.remark);
    }
    if (!column.is_feature() || lacks_name) {
      const std::string reason =
          lacks_name ? "a vector needs a plain name" : column.unreadable + column.left_out;
      comments_ += fmt::format("# Left out: {}: {}.\n", shown_name(sample_, place), reason);
    } else if (column.spec.type == Type::weight) {
      write_column("weight", Type::weight, {{source}}, "");
      result_.has_weight = true;
    } else if (column.spec.type == Type::id_list) {
      write_list(source, column);
    } else if (column.spec.type == Type::id) {
      ids_.add(source, column);
    } else {
      (column.spec.log1p ? amounts_ : plain_numbers_).add(source, column);
      if (column.is_whole_numbers) {
        whole_numbers_.add(source, column);
      }
    }
  }

  // Its prefix keeps it apart from all other names of the job.
  std::string list_name(const std::string& source) const {
    std::string name = "list_";
    for (const unsigned char letter : source.substr(0, source.find(':'))) {
      name += letter < 0x80 && std::isalnum(letter) != 0 ? static_cast<char>(letter) : '_';
    }
    while (std::ranges::count(result_.lists, name) > 0) {
      name += fmt::format("_{}", result_.lists.size() + 1);
    }
    return name;
  }

  void write_list(const std::string& source, const ColumnGuess& column) {
    std::string keys;
    if (!column.spec.separator.empty()) {
      keys += ", separator = " + string_toml(column.spec.separator);
    }
    if (!column.spec.weight_separator.empty()) {
      keys += ", weight_separator = " + string_toml(column.spec.weight_separator);
    }
    Bundle list;
    list.add(source, column);
    write_bundle(list_name(source), Type::id_list, list, keys, result_.lists);
  }

  const DataSample& sample_;
  const DataGuess& guess_;
  Bundle plain_numbers_;
  Bundle amounts_;
  Bundle ids_;
  Bundle whole_numbers_;
  std::string comments_;
  FirstColumns result_;
};

}  // namespace

FirstColumns first_columns(const DataSample& sample, const DataGuess& guess) {
  return ColumnWriter(sample, guess).write();
}

}  // namespace shoal
