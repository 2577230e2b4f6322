#include <arrow/io/file.h>
#include <parquet/column_writer.h>
#include <parquet/file_writer.h>

#include <charconv>

#include "shoal/framework/base.h"
#include "shoal/framework/error.h"
#include "shoal/io/durable_file.h"
#include "shoal/io/result_writer.h"
#include "shoal/io/valid_utf8.h"

namespace shoal {
namespace {

using Type = ResultColumn::Type;

parquet::schema::NodePtr node_of(const ResultColumn& column) {
  const std::string name = to_valid_utf8(column.name);
  if (column.type == Type::text) {
    return parquet::schema::PrimitiveNode::Make(name, parquet::Repetition::REQUIRED,
                                                parquet::LogicalType::String(), parquet::Type::BYTE_ARRAY);
  }
  return column.type == Type::integer ? parquet::schema::Int64(name, parquet::Repetition::REQUIRED)
                                      : parquet::schema::Float(name, parquet::Repetition::REQUIRED);
}

template <class Writer>
void write_number(parquet::ColumnWriter* column, std::string_view cell) {
  typename Writer::T number{};
  std::from_chars(cell.data(), cell.data() + cell.size(), number);
  static_cast<Writer*>(column)->WriteBatch(1, nullptr, nullptr, &number);
}

void write_text(parquet::ColumnWriter* column, std::string_view cell) {
  const std::string text = to_valid_utf8(cell);
  const parquet::ByteArray bytes(text);
  static_cast<parquet::ByteArrayWriter*>(column)->WriteBatch(1, nullptr, nullptr, &bytes);
}

class ParquetResults final : public ResultWriter {
 public:
  ParquetResults(const std::filesystem::path& path, const std::vector<ResultColumn>& columns)
      : name_(path.string()), draft_(path), columns_(columns) {
    parquet::schema::NodeVector fields;
    std::ranges::transform(columns, std::back_inserter(fields), node_of);
    using parquet::schema::GroupNode;
    const auto schema =
        std::static_pointer_cast<GroupNode>(GroupNode::Make("schema", parquet::Repetition::REQUIRED, fields));
    naming_the_file([&] {
      PARQUET_ASSIGN_OR_THROW(sink_, arrow::io::FileOutputStream::Open(draft_.path().string()));
      file_ = parquet::ParquetFileWriter::Open(
          sink_, schema,
          parquet::WriterProperties::Builder().compression(parquet::Compression::SNAPPY)->build());
    });
  }

  void add_row(std::span<const std::string> cells) override {
    naming_the_file([&] {
      if (rows_++ % kGroupRows == 0) {
        group_ = file_->AppendBufferedRowGroup();
      }
      for (int c = 0; c < count_of(cells); ++c) {
        if (columns_[c].type == Type::text) {
          write_text(group_->column(c), cells[c]);
        } else if (columns_[c].type == Type::integer) {
          write_number<parquet::Int64Writer>(group_->column(c), cells[c]);
        } else {
          write_number<parquet::FloatWriter>(group_->column(c), cells[c]);
        }
      }
    });
  }

  std::vector<std::string> finish() override {
    naming_the_file([&] {
      file_->Close();
      PARQUET_THROW_NOT_OK(sink_->Close());
    });
    draft_.commit();
    return {};
  }

 private:
  static constexpr Index kGroupRows = Index{1} << 18;

  template <class Work>
  void naming_the_file(const Work& work) const {
    try {
      work();
    } catch (const parquet::ParquetException& error) {
      fail("{}: cannot write: {}", name_, error.what());
    }
  }

  std::string name_;
  DraftFile draft_;
  std::vector<ResultColumn> columns_;
  std::shared_ptr<arrow::io::FileOutputStream> sink_;
  std::unique_ptr<parquet::ParquetFileWriter> file_;
  parquet::RowGroupWriter* group_ = nullptr;
  Index rows_ = 0;
};

}  // namespace

std::unique_ptr<ResultWriter> open_parquet_results(const std::filesystem::path& path,
                                                   const std::vector<ResultColumn>& columns) {
  return std::make_unique<ParquetResults>(path, columns);
}

}  // namespace shoal
