# ActiveRecord connects with its own settings and queries of the catalogs, loads a schema, and dumps it.
require 'active_record'
require 'stringio'

ActiveRecord::Base.establish_connection(adapter: 'postgresql', database: ENV['PGDATABASE'], schema_search_path: 'shop')
ActiveRecord::Migration.verbose = false
ActiveRecord::Schema.define do
  enable_extension 'plpgsql'
  create_table :notes do |table|
    table.string :title, index: { opclass: :varchar_pattern_ops }
    table.text :tags, array: true
  end
end

class Note < ActiveRecord::Base; end
Note.create!(title: 'a', tags: %w[x y])
raise 'the array did not come back' unless Note.first.tags == %w[x y]

dump = ActiveRecord::SchemaDumper.dump(ActiveRecord::Base.connection, StringIO.new).string
raise dump unless dump.include?('opclass: :varchar_pattern_ops')
