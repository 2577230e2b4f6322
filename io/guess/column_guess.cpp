#include "shoal/io/guess/column_guess.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "shoal/framework/error.h"
#include "shoal/io/decimals.h"
#include "shoal/io/guess/column_names.h"
#include "shoal/io/guess/list_guess.h"
#include "shoal/io/header_names.h"
#include "shoal/io/ids.h"
#include "shoal/io/row_cells.h"
#include "shoal/io/text.h"
#include "shoal/io/value_kinds.h"

namespace shoal {
namespace {

using Type = ColumnSpec::Type;
using Stored = ParquetColumn::Type;

// Fewer say nothing about whether values recur.
constexpr Index kEnoughRows = 100;
constexpr Index kWidestVector = 1024;

bool marks_missing(std::string_view text) {
  return looks_missing(text) || text == "?" || text == "-";
}

bool is_fraction(double value) {
  return value != std::trunc(value);
}

using Words = std::set<std::string_view>;

// The cells that are no finite numbers, where nearly all others are.
Words stray_words(const SampledColumn& column) {
  constexpr Index kValuesForEachStray = 20;
  Words words;
  Index strays = 0;
  for (const std::string& value : column.values) {
    const std::optional<ParsedNumber> parsed = parse_number(value);
    if (!marks_missing(value) && !truth_value(value) && !(parsed && std::isfinite(parsed->value))) {
      words.insert(value);
      ++strays;
    }
  }
  return strays * kValuesForEachStray <= count_of(column.values) ? words : Words();
}

// As in "12.5%", "$3" and "3 €".
bool has_unit(std::string_view text) {
  for (const std::string_view unit : {"%", "$", "€", "£", "¥"}) {
    if (text.starts_with(unit) || text.ends_with(unit)) {
      return std::ranges::any_of(text, is_digit);
    }
  }
  return false;
}

class ColumnGuesser {
 public:
  // `gaps` are read as empty cells.
  ColumnGuesser(const SampledColumn& column, bool is_whole, const Words& gaps)
      : column_(column), is_whole_(is_whole) {
    std::set<std::string_view> marks;
    for (Index row = 0; row < column.rows(); ++row) {
      const std::size_t before = values_.size();
      for (const std::string& value : column.cell(row)) {
        if (marks_missing(value) || gaps.contains(value)) {
          marks.insert(value);
        } else {
          values_.push_back(value);
          distinct_.insert(value);
        }
      }
      guess_.missing_rows += values_.size() == before ? 1 : 0;
      longest_ = std::max(longest_, count_of(column.cell(row)));
    }
    guess_.spec.missing.assign(marks.begin(), marks.end());
    guess_.distinct = count_of(distinct_);
    read_numbers();
  }

  ColumnGuess guess() && {
    choose_type();
    if (guess_.spec.type == Type::number) {
      guess_.spec.log1p = guess_.is_whole_numbers || has_long_tail();
    }
    if (guess_.unreadable.empty()) {
      guess_.left_out = fault_as_feature();
    }
    return std::move(guess_);
  }

 private:
  bool is_stored_as(Stored type) const { return column_.stored && column_.stored->type == type; }

  template <class Predicate>
  bool all_values(Predicate holds) const {
    return std::ranges::all_of(distinct_, holds);
  }

  void read_numbers() {
    for (const std::string_view value : values_) {
      const std::optional<ParsedNumber> parsed = parse_number(value);
      const std::optional<double> number = parsed ? std::optional(parsed->value) : truth_value(value);
      if (!number || std::isnan(*number)) {
        numbers_.clear();
        return;
      }
      numbers_.push_back(*number);
    }
    std::ranges::sort(numbers_);
    std::ranges::unique_copy(numbers_, std::back_inserter(guess_.numbers));
    guess_.is_whole_numbers = !numbers_.empty() && all_values([](std::string_view value) {
      return without_point_zero(value).find_first_not_of("-0123456789") == std::string_view::npos;
    });
  }

  void choose_type() {
    if (column_.stored && column_.stored->list_depth > 1) {
      guess_.unreadable = "lists of lists";
    } else if (longest_ > 1) {
      choose_for_stored_lists();
    } else if (is_time()) {
      guess_.spec.type = Type::time;
    } else if (!numbers_.empty() && !are_lists_like_thousands()) {
      choose_for_numbers();
    } else {
      guess_.numbers.clear();
      choose_for_text();
    }
  }

  // "865,574,917" may be a number, but among many numbers some would begin with fewer digits.
  bool are_lists_like_thousands() const {
    const auto has_groups = [](std::string_view value) {
      return value.find_first_of(", ") != std::string_view::npos;
    };
    const auto has_full_groups = [](std::string_view value) {
      return value.size() % 4 == 3 && value.find('.') == std::string_view::npos &&
             std::ranges::all_of(value.substr(0, 3), is_digit);
    };
    const auto has_three_groups = [&](std::string_view value) {
      return value.size() > 7 && has_groups(value);
    };
    if (names_a_list(column_.name)) {
      return std::ranges::any_of(distinct_, has_groups);
    }
    return !names_an_amount(column_.name) && count_of(distinct_) >= kEnoughRows &&
           all_values(has_full_groups) && std::ranges::any_of(distinct_, has_three_groups);
  }

  void choose_for_stored_lists() {
    const bool has_one_length = count_of(values_) == (column_.rows() - guess_.missing_rows) * longest_;
    const bool has_numbers =
        is_stored_as(Stored::real) && !numbers_.empty() &&
        (std::ranges::any_of(numbers_, is_fraction) || (has_one_length && !names_a_list(column_.name)));
    if (is_stored_as(Stored::date) || is_stored_as(Stored::timestamp) || is_time()) {
      guess_.unreadable = "lists of times";
    } else if (!has_numbers) {
      guess_.spec.type = Type::id_list;
    } else if (has_one_length && longest_ <= kWidestVector) {
      guess_.spec.type = Type::number;
      guess_.width = longest_;
    } else {
      guess_.unreadable = "lists of numbers, of uneven or great length";
    }
  }

  bool is_time() const {
    const auto is_epoch_or_date = [](std::string_view value) {
      const std::optional<ParsedTime> parsed = as_time(value);
      return parsed && (parsed->form != TimeForm::small_number || parsed->other_reading);
    };
    if (values_.empty() || numbers_.empty()) {
      return !values_.empty() && all_values(is_date);
    }
    return names_a_time(column_.name) && all_values(is_epoch_or_date);
  }

  void choose_for_numbers() {
    const bool has_truth_words =
        !all_values([](std::string_view value) { return parse_number(value).has_value(); });
    // "F" and "T" may be anything.
    const bool is_word = has_truth_words && (!guess_.is_binary() || guess_.numbers.size() < 2);
    guess_.spec.type = is_word || (guess_.is_whole_numbers && has_codes()) ? Type::id : Type::number;
    const double largest = std::max(-numbers_.front(), numbers_.back());
    if (guess_.spec.type == Type::number && largest > std::numeric_limits<float>::max()) {
      guess_.unreadable = "numbers that are not finite in fp32";
    }
  }

  // Whether whole numbers stand for things, and not for amounts.
  bool has_codes() const {
    if (names_an_id(column_.name)) {
      return true;
    }
    if (is_stored_as(Stored::real) || column_.name.ends_with(":float") || names_an_amount(column_.name)) {
      return false;
    }
    constexpr double kHuge = 1e7;
    const auto is_huge = [](double number) {
      return std::abs(number) > kHuge;
    };
    const bool has_leading_zeros = !all_values(
        [](std::string_view value) { return value.front() != '0' || without_point_zero(value).size() == 1; });
    if (has_leading_zeros || 2 * std::ranges::count_if(numbers_, is_huge) > count_of(numbers_)) {
      return true;
    }
    // Amounts that recur lie side by side, and start near zero.
    const std::vector<double>& distinct = guess_.numbers;
    const auto has_neighbour = [&](double number) {
      return std::ranges::binary_search(distinct, number - 1) ||
             std::ranges::binary_search(distinct, number + 1);
    };
    const auto least_positive = std::ranges::upper_bound(distinct, 0);
    const bool recur = numbers_.size() >= 10 * distinct.size();
    return recur && least_positive != distinct.end() &&
           (*least_positive >= 100 ||
            2 * std::ranges::count_if(numbers_, has_neighbour) < count_of(numbers_));
  }

  void choose_for_text() {
    if (!all_values([](std::string_view value) { return value.find_first_of("\r\n") == value.npos; })) {
      guess_.unreadable = "text with line breaks";
      return;
    }
    const std::optional<ListGuess> list =
        column_.is_list() ? std::nullopt : guess_list(column_.name, values_);
    if (list && list->has_fractions) {
      guess_.unreadable = "lists of numbers, written as text";
    } else if (list) {
      guess_.spec.type = Type::id_list;
      guess_.spec.separator = list->separator;
      guess_.spec.weight_separator = list->weight_separator;
      guess_.distinct = list->distinct;
    } else if (2 * std::ranges::count_if(values_, has_unit) > count_of(values_)) {
      guess_.remark = "numbers with a unit are read as ids; remove the unit to use their size";
    }
  }

  // The largest lies much further from the median than the bulk does.
  bool has_long_tail() const {
    const double median = numbers_[numbers_.size() / 2];
    const double bulk = numbers_[numbers_.size() * 3 / 4] - numbers_[numbers_.size() / 4];
    return numbers_.back() > 3 && numbers_.back() - median > 4 * bulk;
  }

  bool counts_rows() const {
    const bool has_no_gaps = guess_.is_whole_numbers &&
                             numbers_.back() - numbers_.front() + 1 == static_cast<double>(numbers_.size());
    return guess_.spec.type == Type::number && has_no_gaps;
  }

  std::string fault_as_feature() const {
    if (values_.empty()) {
      return "always empty";
    }
    if (names_an_index(column_.name)) {
      return "the index of a data frame";
    }
    if (guess_.spec.type == Type::time) {
      return "a time, which no layer of a ranking model reads";
    }
    if (guess_.distinct == 1 && guess_.missing_rows == 0 && column_.rows() > 1) {
      return "the same in every row";
    }
    const bool never_recurs = distinct_.size() == values_.size() && count_of(values_) >= kEnoughRows;
    const bool may_recur_later = !is_whole_ && names_a_user_or_item(column_.name);
    if (never_recurs && !may_recur_later && (guess_.spec.type == Type::id || counts_rows())) {
      return "different in every row";
    }
    return {};
  }

  const SampledColumn& column_;
  bool is_whole_;
  std::vector<std::string_view> values_;  // Without those that mark a missing one.
  std::set<std::string_view> distinct_;
  std::vector<double> numbers_;  // Of all values, rising; none unless each is one.
  Index longest_ = 0;            // Of the cells.
  ColumnGuess guess_;
};

}  // namespace

bool ColumnGuess::is_binary() const {
  const auto is_bit = [](double number) {
    return number == 0 || number == 1;
  };
  return !numbers.empty() && width == 1 && spec.type != Type::id_list && std::ranges::all_of(numbers, is_bit);
}

ColumnGuess guess_column(const SampledColumn& column, bool is_whole) {
  ColumnGuess guess = ColumnGuesser(column, is_whole, {}).guess();
  const Words strays =
      guess.spec.type == Type::id || !guess.unreadable.empty() ? stray_words(column) : Words();
  if (strays.empty()) {
    return guess;
  }
  ColumnGuess without_strays = ColumnGuesser(column, is_whole, strays).guess();
  if (without_strays.spec.type != Type::number) {
    return guess;
  }
  constexpr std::size_t kMostSpellings = 8;
  if (strays.size() > kMostSpellings) {
    guess.remark = fmt::format("most cells are numbers, but not those like {}", excerpt(*strays.begin()));
    return guess;
  }
  without_strays.remark =
      fmt::format("read as numbers, with {} as missing", listed(std::vector(strays.begin(), strays.end())));
  return without_strays;
}

}  // namespace shoal
