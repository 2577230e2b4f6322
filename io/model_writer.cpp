#include "shoal/io/model_format.h"

namespace shoal {
namespace {

using checkpoint::write_checked;
using model_format::table_path;

template <class T>
class GrowingArray {
 public:
  GrowingArray(hdf5::File& file, std::string path, const hdf5::Shape& shape)
      : file_(file),
        path_(std::move(path)),
        dataset_(file.create_dataset(path_, hdf5::type_of<T>(), shape)) {}

  Index rows() const { return rows_; }

  void append(std::span<const T> values) {
    dataset_.write(rows_, values);
    rows_ += count_of(values) / (dataset_.shape().size() > 1 ? dataset_.shape().back() : 1);
    checksum_.add(std::as_bytes(values));
  }

  void finish() {
    ensure(rows_ == dataset_.rows(), "{} got {} of its {} rows", path_, rows_, dataset_.rows());
    file_.set_attribute(path_, "checksum", checksum_.value());
  }

 private:
  hdf5::File& file_;
  std::string path_;
  hdf5::Dataset dataset_;
  model_format::RunningChecksum checksum_;
  Index rows_ = 0;
};

template <class T>
void write_list(hdf5::File& file, const std::string& path, const std::vector<T>& values) {
  write_checked(file, path, {count_of(values)}, values);
}

}  // namespace

ModelWriter::ModelWriter(const std::filesystem::path& path, Index step, const std::string& description)
    : draft_(path), file_(hdf5::File::create(draft_.path())) {
  file_.set_attribute("/", "format_version", model_format::kNewestVersion);
  file_.set_attribute("/", "step", step);
  write_checked(file_, model_format::kDescription, {count_of(description)}, description);
  for (const char* group : {"/dense", "/tables", "/sides"}) {
    file_.create_group(group);
  }
}

void ModelWriter::add_dense(const DenseRecord& record) {
  write_checked(file_, checkpoint::dense_path(record.name), record.shape, record.values);
}

void ModelWriter::add_side(const std::string& name, const StoredSide& side) {
  write_list(file_, fmt::format("/sides/{}/keys", name), side.keys);
  for (const auto& [column_name, column] : side.columns) {
    const std::string path = fmt::format("/sides/{}/columns/{}/", name, column_name);
    if (column.kind == Field::Kind::numbers) {
      write_checked(file_, path + "numbers", {count_of(side.keys), column.width}, column.numbers);
      continue;
    }
    write_list(file_, path + "offsets", column.offsets);
    write_list(file_, path + "ids", column.ids);
    if (column.weighted) {
      write_list(file_, path + "weights", column.weights);
    }
  }
}

void ModelWriter::add_table(const StoredTable& table, const std::function<void(const Append&)>& give) {
  GrowingArray<Id> ids(file_, table_path(table, "ids"), {table.rows});
  GrowingArray<char> rows(file_, table_path(table, "rows"), {table.rows, table.row_bytes});
  std::optional<GrowingArray<char>> letters;
  std::optional<GrowingArray<Index>> name_ends;
  if (table.name_bytes) {
    letters.emplace(file_, table_path(table, "names"), hdf5::Shape{*table.name_bytes});
    name_ends.emplace(file_, table_path(table, "name_ends"), hdf5::Shape{table.rows});
  }
  for (const auto& [name, member] : model_format::kTableAttributes) {
    file_.set_attribute(table_path(table), name, table.*member);
  }
  give([&](const PackedRows& piece) {
    ids.append(piece.ids);
    rows.append(piece.bytes);
    if (letters && name_ends) {
      std::string joined;
      std::vector<Index> ends;
      for (const std::string& name : piece.names) {
        joined += name;
        ends.push_back(letters->rows() + count_of(joined));
      }
      letters->append(joined);
      name_ends->append(ends);
    }
    file_.start_writeback();
  });
  ids.finish();
  rows.finish();
  if (letters && name_ends) {
    letters->finish();
    name_ends->finish();
  }
}

void ModelWriter::commit() {
  file_.commit();
  draft_.commit();
}

}  // namespace shoal
