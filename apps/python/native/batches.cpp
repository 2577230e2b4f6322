#include "batches.h"

#include <nanobind/stl/string.h>

#include "bindings.h"

namespace shoal::python {
namespace {

using Type = ParquetColumn::Type;

// The fields of `_batches.Column`.
enum Part : std::uint8_t { kName, kKind, kStoredAs, kIsList, kValues, kOffsets, kGaps, kLetters, kTicks };

const std::map<std::string, Type>& types_by_name() {
  static const std::map<std::string, Type> types{{"boolean", Type::boolean}, {"integer", Type::integer},
                                                 {"uint64", Type::uint64},   {"real", Type::real},
                                                 {"decimal", Type::decimal}, {"text", Type::text},
                                                 {"date", Type::date},       {"timestamp", Type::timestamp}};
  return types;
}

template <class T>
std::span<const T> span_of(const Borrowed& array) {
  return {array.data<const T>(), static_cast<std::size_t>(array.size())};
}

}  // namespace

LentBatch::LentBatch(Index rows, const nb::list& columns) {
  std::vector<MemoryColumn> read;
  for (const nb::handle column : columns) {
    read.push_back(read_column(column));
  }
  data_ = std::make_shared<const MemoryBatch>(rows, std::move(read));
}

const Borrowed& LentBatch::borrow(nb::handle array, const std::string& name) {
  return arrays_.emplace_back(array, name, site_of_own()).expect_shape({Borrowed::kAny});
}

std::span<const Index> LentBatch::borrow_indices(nb::handle array, const std::string& name) {
  return array.is_none() ? std::span<const Index>()
                         : span_of<Index>(borrow(array, name).expect_type({"int64"}));
}

MemoryColumn LentBatch::read_column(nb::handle column) {
  const auto part = [column](Part which) -> nb::object {
    return column[static_cast<int>(which)];
  };
  MemoryColumn read;
  const std::string& name = read.described.name = nb::cast<std::string>(part(kName));
  read.described.stored_as = nb::cast<std::string>(part(kStoredAs));
  read.described.list_depth = nb::cast<bool>(part(kIsList)) ? 1 : 0;
  const auto type = types_by_name().find(nb::cast<std::string>(part(kKind)));
  read.is_readable = type != types_by_name().end();
  if (!read.is_readable) {
    return read;
  }
  read.described.type = type->second;
  read.offsets = borrow_indices(part(kOffsets), name);
  read.gaps = borrow_indices(part(kGaps), name);
  read.ticks_a_second = nb::cast<std::int64_t>(part(kTicks));
  if (type->second == Type::real) {
    const Borrowed& values = borrow(part(kValues), name).expect_type({"float32", "float64"});
    if (values.type() == "float32") {
      read.floats = span_of<float>(values);
    } else {
      read.doubles = span_of<double>(values);
    }
  } else if (type->second == Type::text || type->second == Type::decimal) {
    read.word_offsets = borrow_indices(part(kValues), name);
    const std::span<const char> letters = span_of<char>(borrow(part(kLetters), name).expect_type({"uint8"}));
    read.letters = {letters.data(), letters.size()};
  } else {
    read.integers = borrow_indices(part(kValues), name);
  }
  return read;
}

void bind_batches(nb::module_& module) {
  nb::class_<LentBatch>(module, "Batch").def(nb::init<Index, const nb::list&>());
}

}  // namespace shoal::python
