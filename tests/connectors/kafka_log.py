"""A one-node stand-in for Kafka whose log a test writes by hand: gaps, markers, ids and all."""

import io
import json
import socketserver
import struct
import threading
import time
import uuid

FETCH, LIST_OFFSETS, METADATA, API_VERSIONS, DESCRIBE_CONFIGS = 1, 2, 3, 18, 32
TRANSACTIONAL, CONTROL = 16, 32


def crc_table():
    table = []
    for byte in range(256):
        for _ in range(8):
            byte = byte >> 1 ^ 0x82F63B78 * (byte & 1)
        table.append(byte)
    return table


CRC_TABLE = crc_table()


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = CRC_TABLE[(crc ^ byte) & 255] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


def varint(number):
    number, encoded = number << 1 ^ number >> 63, b""
    while number > 127:
        encoded, number = encoded + bytes([number & 127 | 128]), number >> 7
    return encoded + bytes([number])


def sized(data):
    if data is None:
        return varint(-1)
    data = data if isinstance(data, bytes) else json.dumps(data).encode()
    return varint(len(data)) + data


def pack(layout, *values):
    return struct.pack(">" + layout, *values)


def string(text):
    return pack("h", len(text)) + text.encode()


def array(items):
    return pack("i", len(items)) + b"".join(items)


def compact(items):
    """A short array or string, as the newer versions of the protocol write it."""
    return bytes([len(items) + 1]) + (items if isinstance(items, bytes) else b"".join(items))


class Partition:
    def __init__(self):
        self.batches, self.first, self.end, self.aborted, self.open = [], 0, 0, [], {}

    def add(self, *records, producer=-1, flags=0, headers=()):
        """Records are (key, value), each as bytes or as what JSON can say."""
        tail = varint(len(headers)) + b"".join(sized(name) + sized(it) for name, it in headers)
        parts = [
            sized(b"\0\0" + varint(at) + sized(key) + sized(value) + tail)
            for at, (key, value) in enumerate(records)
        ]
        if producer >= 0:
            flags |= TRANSACTIONAL
            self.open.setdefault(producer, self.end)
        body = pack("hiqqqhi", flags, len(parts) - 1, 0, 0, producer, min(producer, 0), -1)
        body += array(parts)
        head = pack("qiibI", self.end, len(body) + 9, 0, 2, crc32c(body))
        self.batches.append((self.end + len(parts), head + body))
        self.end += len(parts)

    def finish(self, producer, commits):
        if not commits:
            self.aborted.append((producer, self.open[producer], self.end))
        self.add((pack("hh", 0, commits), pack("hi", 0, 0)), producer=producer, flags=CONTROL)
        del self.open[producer]

    def stable(self):
        return min(self.open.values(), default=self.end)


class LogBroker:
    def __init__(self, has_ids=True):
        self.topics, self.ids, self.settings, self.has_ids = {}, {}, {}, has_ids
        broker = self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                while size := self.rfile.read(4):
                    request = self.rfile.read(int.from_bytes(size))
                    answer = request[4:8] + broker.answer(io.BytesIO(request))
                    self.wfile.write(pack("i", len(answer)) + answer)

        self.server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self.server.daemon_threads, self.server.handle_error = True, lambda *_: None
        self.port = self.server.server_address[1]
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def topic(self, name="t", partitions=1):
        """Makes it anew, and gives its first partition."""
        self.ids[name] = uuid.uuid4().bytes
        self.topics[name] = [Partition() for _ in range(partitions)]
        return self.topics[name][0]

    def metadata(self, version):
        if version == 1:
            node = pack("i", 1) + string("127.0.0.1") + pack("ih", self.port, -1)
            topics = []
            for name, logs in self.topics.items():
                parts = [pack("h6i", 0, at, 1, 1, 1, 1, 1) for at in range(len(logs))]
                topics.append(pack("h", 0) + string(name) + b"\0" + array(parts))
            return array([node]) + pack("i", 1) + array(topics)
        node = pack("i", 1) + compact(b"127.0.0.1") + pack("ibb", self.port, 0, 0)
        replicas, topics = compact([pack("i", 1)]) * 2 + compact([]), []
        for name, logs in self.topics.items():
            parts = [pack("hiii", 0, at, 1, -1) + replicas + b"\0" for at in range(len(logs))]
            head = pack("h", 0) + compact(name.encode()) + self.ids[name] + b"\0"
            topics.append(head + compact(parts) + pack("ib", 0, 0))
        nodes = pack("bi", 0, 0) + compact([node]) + pack("bi", 0, 1)
        return nodes + compact(topics) + pack("ib", 0, 0)

    def answer(self, request):
        def take(layout):
            return struct.unpack(">" + layout, request.read(struct.calcsize(">" + layout)))

        def name():
            return request.read(max(take("h")[0], 0)).decode()

        def each_partition(one):
            topics = []
            for _ in range(take("i")[0]):
                topic = name()
                topics.append(string(topic) + array([one(topic) for _ in range(take("i")[0])]))
            return pack("i", 0) + array(topics)

        def offset(topic):
            at, when = take("iq")
            log = self.topics[topic][at]
            return pack("ihqq", at, 0, -1, log.first if when == -2 else log.end)

        def fetch(topic):
            at, start, _ = take("iqi")
            log = self.topics[topic][at]
            is_outside, stable = not log.first <= start <= log.end, log.stable()
            data = b"".join(batch for end, batch in log.batches if start < end <= stable)
            data = b"" if is_outside else data
            aborted = [pack("qq", who, first) for who, first, last in log.aborted if last >= start]
            head = pack("ihqq", at, is_outside, log.end, stable)
            return head + array(aborted) + pack("i", len(data)) + data

        (kind, version, _), _ = take("hhi"), name()
        if kind == API_VERSIONS:
            known = [(FETCH, 4, 4), (LIST_OFFSETS, 2, 2), (API_VERSIONS, 0, 0)]
            known += [(METADATA, 1, 10 if self.has_ids else 1), (DESCRIBE_CONFIGS, 1, 1)]
            return pack("h", 35 * (version > 0)) + array([pack("hhh", *it) for it in known])
        if kind == METADATA:
            return self.metadata(version)
        if kind == DESCRIBE_CONFIGS:
            take("ib")
            settings = [
                string(k) + string(v) + pack("bbbi", 0, 1, 0, 0) for k, v in self.settings.items()
            ]
            return pack("i", 0) + array([pack("hhb", 0, -1, 2) + string(name()) + array(settings)])
        if kind == LIST_OFFSETS:
            take("ib")
            return each_partition(offset)
        take("iiiib")
        time.sleep(0.05)
        return each_partition(fetch)
