// Vectors as delimited text: an id and its numbers on each line.
#include <fast_float/fast_float.h>

#include <cmath>
#include <optional>

#include "shoal/framework/error.h"
#include "shoal/io/delimited_reader.h"
#include "shoal/io/header_names.h"
#include "shoal/io/ids.h"
#include "shoal/io/text.h"
#include "shoal/io/text_source.h"
#include "shoal/io/vector_formats.h"

namespace shoal::vectors {
namespace {

// A number beyond the range of a float comes back as zero or infinity.
std::optional<float> parse_number(std::string_view cell) {
  if (cell.starts_with('+') && !cell.starts_with("+-")) {
    cell.remove_prefix(1);
  }
  float value = 0;
  const char* end = cell.data() + cell.size();
  const auto [stop, error] = fast_float::from_chars(cell.data(), end, value);
  return error != std::errc::invalid_argument && stop == end ? std::optional(value) : std::nullopt;
}

// word2vec ends each line with a space, and spreadsheets pad lines with delimiters.
Cells filled_cells(const DelimitedReader& reader) {
  return reader.cells().first(filled_width(reader.cells()));
}

// The number of vectors, if the row is word2vec's "count dim".
std::optional<Index> announced_count(const DelimitedReader& reader, Index dim) {
  const Cells cells = filled_cells(reader);
  Index count = -1;
  Index width = -1;
  if (cells.size() == 2) {
    count = short_number(cells[0]);
    width = short_number(cells[1]);
  } else if (const std::size_t space = cells[0].find(' ');
             cells.size() == 1 && space != std::string_view::npos) {
    // The other lines have another delimiter.
    count = short_number(cells[0].substr(0, space));
    width = short_number(cells[0].substr(space + 1));
  }
  const bool may_be_a_vector = dim == 1 && cells.size() == 2 && (width != 1 || reader.delimiter() != " ");
  if (count < 0 || width < 0 || may_be_a_vector) {
    return std::nullopt;
  }
  require(width == dim, "{}: the vectors are said to have {} numbers, but dim is {}", reader.where(), width,
          dim);
  return count;
}

bool is_name(std::string_view cell) {
  return !cell.empty() && !is_digit(cell.front()) && cell.front() != '-' && !parse_number(cell);
}

// Whether the cells are 0, 1, 2 ... or 1, 2, 3 ..., as data frames call their columns.
bool are_numbered(Cells cells) {
  const Index first = short_number(cells.front());
  Index next = first;
  const auto is_next = [&](std::string_view cell) {
    return short_number(cell) == next++;
  };
  return (first == 0 || first == 1) && std::ranges::all_of(cells, is_next);
}

bool is_header(const DelimitedReader& reader, Index dim) {
  const Cells cells = filled_cells(reader);
  // R gives the column of ids no cell in the header.
  if (count_of(cells) != dim + 1 && count_of(cells) != dim) {
    return false;
  }
  if (!cells.front().empty() && !is_name(cells.front())) {
    return false;
  }
  const Cells names = cells.last(static_cast<std::size_t>(dim));
  if (!are_numbered(names)) {
    // Names differ, and marks of missing values do not.
    return std::ranges::all_of(names, is_name) && std::ranges::adjacent_find(names) == names.end();
  }
  if (cells.front().empty() || lower_case(cells.front()).ends_with("id")) {
    return true;
  }
  // Shorter runs, such as 0, 1, are likely vectors.
  require(dim < 3,
          "{}: this may be a header or the vector of {}; call the first column \"id\", or write the numbers "
          "with a decimal point",
          reader.where(), excerpt(cells.front()));
  return false;
}

void append_row(const DelimitedReader& reader, Index dim, std::vector<Id>& ids, std::vector<float>& weights) {
  const Cells cells = filled_cells(reader);
  if (count_of(cells) != dim + 1) {
    refuse(
        "{}: expected an id and {} numbers, the table's dim, but found {} after {} with {} as the delimiter",
        reader.where(), dim, cells.size() - 1, excerpt(cells.front()), excerpt(reader.delimiter()));
  }
  const std::optional<ParsedId> parsed = parse_id(cells.front());
  if (!parsed) {
    refuse("{}: the id is empty", reader.where());
  }
  ids.push_back(parsed->id);
  for (std::size_t column = 1; column < cells.size(); ++column) {
    const std::optional<float> value = parse_number(cells[column]);
    if (!value) {
      refuse("{}, column {}: {} is not a number such as -0.25", reader.where(), column + 1,
             excerpt(cells[column]));
    }
    if (!std::isfinite(*value)) {
      refuse("{}, column {}: {} is not finite as a float32", reader.where(), column + 1,
             excerpt(cells[column]));
    }
    weights.push_back(*value);
  }
}

}  // namespace

void read_text(const std::filesystem::path& path, Index dim, const Take& take) {
  DelimitedReader reader(open_text(path.string()), "");
  // In word vectors, a lone quote is a word like any other.
  reader.keep_cells_on_one_line();
  require(reader.next(), "{} has no vectors", reader.name());
  const std::optional<Index> announced = announced_count(reader, dim);
  if (announced || is_header(reader, dim)) {
    require(reader.next(), "{} has no vectors", reader.name());
  }

  std::vector<Id> ids;
  std::vector<float> weights;
  Index count = 0;
  for (bool has_row = true; has_row;) {
    append_row(reader, dim, ids, weights);
    ++count;
    has_row = reader.next();
    if (!has_row || count_of(ids) == rows_in_a_piece(dim)) {
      take(ids, weights);
      ids.clear();
      weights.clear();
    }
  }
  require(announced.value_or(count) == count, "{}: its first line announces {} vectors, but {} follow",
          reader.name(), announced.value_or(count), count);
}

}  // namespace shoal::vectors
