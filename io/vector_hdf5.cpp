// Vectors in a plain HDF5 file: `ids` and `weights` at the root.
#include <fmt/ranges.h>

#include <utility>

#include "shoal/io/checkpoint_format.h"
#include "shoal/io/ids.h"
#include "shoal/io/vector_formats.h"

namespace shoal::vectors {
namespace {

using Kind = hdf5::ForeignArray::Kind;

std::vector<Id> read_ids(const hdf5::File& file, const hdf5::ForeignArray& array, Index first, Index count) {
  if (array.kind() == Kind::signed_integers) {
    return array.read<Id>(first, count);
  }
  std::vector<Id> ids;
  const auto add_text = [&](const std::string& text) {
    const std::optional<ParsedId> parsed = parse_id(text);
    if (!parsed) {
      refuse("{}: ids[{}] is empty", file.name(), first + count_of(ids));
    }
    ids.push_back(parsed->id);
  };
  if (array.kind() == Kind::text) {
    std::ranges::for_each(array.read_text(first, count), add_text);
    return ids;
  }
  for (const std::uint64_t number : array.read<std::uint64_t>(first, count)) {
    if (std::in_range<Id>(number)) {
      ids.push_back(static_cast<Id>(number));
    } else {
      // A data file spells this number in decimal, and there it is text.
      add_text(std::to_string(number));
    }
  }
  return ids;
}

}  // namespace

void read_hdf5(const std::filesystem::path& path, Index dim, const Take& take) {
  const hdf5::File file = hdf5::File::open(path);
  require(file.has("/ids") && file.has("/weights"),
          "{}: expected datasets 'ids' and 'weights' at the root, but found [{}]; for a checkpoint, name its "
          "folder",
          file.name(), fmt::join(file.children("/"), ", "));
  const hdf5::ForeignArray ids = file.open_foreign("/ids");
  const hdf5::ForeignArray weights = file.open_foreign("/weights");
  require(ids.shape().size() == 1, "{}: ids has shape {}, but needs one axis", file.name(), ids.shape());
  const Index rows = ids.shape().front();
  require(rows > 0, "{} has no vectors", file.name());
  require(ids.kind() != Kind::floats && ids.kind() != Kind::other, "{}: ids must be integers or strings",
          file.name());
  require(weights.kind() == Kind::floats, "{}: weights must be floats", file.name());
  require(weights.shape() == hdf5::Shape{rows, dim},
          "{}: weights has shape {}, but there are {} ids and dim is {}", file.name(), weights.shape(), rows,
          dim);

  const Index piece_rows = rows_in_a_piece(dim);
  for (Index first = 0; first < rows; first += piece_rows) {
    const Index count = std::min(piece_rows, rows - first);
    const std::vector<float> values = weights.read<float>(first, count);
    if (const Index position = checkpoint::first_not_finite(values); position >= 0) {
      refuse("{}: weights[{}, {}] is not finite as a float32", file.name(), first + position / dim,
             position % dim);
    }
    take(read_ids(file, ids, first, count), values);
  }
}

}  // namespace shoal::vectors
