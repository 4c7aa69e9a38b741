-- Answers standing questions from a folder of documents, and calls a webhook when an answer changes
-- in substance. Start Freshet in this folder, and on port 8080 a server with OpenAI's API, such as:
--   llama-server -hf ggml-org/gemma-3-1b-it-GGUF
-- Run this, and then add, edit or delete files in docs/.
CREATE SOURCE docs WITH (connector = 'fs', path = 'docs', format = 'binary');

CREATE MODEL mini WITH (provider = 'local', model = 'sentence-transformers/all-MiniLM-L6-v2');
CREATE MODEL writer WITH (provider = 'openai', url = 'http://127.0.0.1:8080/v1', model = 'chat',
    temperature = 0, max_tokens = 40, keep_cut_answers = true);
CREATE MODEL judge WITH (provider = 'openai', url = 'http://127.0.0.1:8080/v1', model = 'chat',
    temperature = 0, max_tokens = 3, keep_cut_answers = true);

CREATE MATERIALIZED VIEW chunks AS
SELECT path, chunk, embed('mini', chunk) AS v FROM docs, chunk_text(parse_document(data, path), 120);

CREATE MATERIALIZED VIEW unreadable AS
SELECT path, cause FROM docs, document_error(data, path) cause WHERE cause IS NOT NULL;

CREATE TABLE questions (id int PRIMARY KEY, body text);
INSERT INTO questions VALUES
    (1, 'Within how many days can I return an item?'),
    (2, 'What does shipping to Canada cost?');

-- A question has no answer while no chunk is near it.
CREATE MATERIALIZED VIEW answers AS
SELECT id, body AS question, path, llm('writer',
    format(E'Text: %s\nQuestion: %s\nAnswer in one short sentence, from the text.', chunk, body)) AS answer
FROM questions, LATERAL (
    SELECT path, chunk, v <=> embed('mini', body) AS distance FROM chunks ORDER BY distance LIMIT 1
) nearest
WHERE distance < 0.5;

CREATE FUNCTION differs(new text, old text) RETURNS boolean
RETURN llm('judge', E'Do these differ in a fact? Say yes or no.\nA: ' || old || E'\nB: ' || new) ILIKE 'yes%';

CREATE MATERIALIZED VIEW alerts AS
SELECT * FROM deduplicate(answers, instance => id, value => answer, acceptor => differs);

CREATE SINK hook FROM alerts WITH (connector = 'webhook', url = 'http://127.0.0.1:9000');
