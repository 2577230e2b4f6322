// The mean and deviation of each number that is standardised.
#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/io/row_format.h"

namespace shoal {

// Its sums are exact, so nothing depends on the order of the rows, or on how they were cut into blocks.
class NumberStatistics {
 public:
  struct Moments {
    float mean = 0;
    float deviation = 1;  // Also of a constant.
  };

  NumberStatistics() = default;
  // Of no rows yet, which leaves numbers as they are.
  explicit NumberStatistics(const RowFormat& format);

  // Counts the values after the default and log1p.
  void add(const RowFormat& format, const RowBlock& raw);
  void merge(const NumberStatistics& other);

  bool empty() const { return columns_.empty(); }
  // For each source of a standardised column. An InputError if they were gathered for other columns.
  std::vector<Moments> moments(const ColumnSpec& spec) const;

  // Printable ASCII.
  std::string serialized() const;
  // An InputError if the text is damaged.
  static NumberStatistics from_serialized(std::string_view packed);

  bool operator==(const NumberStatistics&) const = default;

 private:
  // Of one source. Each bin has the floats of eight exponents, as integers. The sums wrap, so that of the
  // values is in two's complement.
  struct Sums {
    static constexpr std::size_t kBins = 32;

    Index count = 0;
    std::array<__uint128_t, kBins> values{};
    std::array<__uint128_t, kBins> squares{};

    void add(float number);
    Moments moments() const;
    bool operator==(const Sums&) const = default;
  };

  std::map<std::string, std::vector<Sums>> columns_;
};

}  // namespace shoal
