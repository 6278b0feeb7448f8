"""The least that the peer needs to watch a camera: python -m edgeinfer.bench.peer_watch URL SECONDS"""

from __future__ import annotations

import sys
import time
import urllib.request

from edgeinfer.bench.peers import ShuffleNet


def main(url: str, interval: float) -> None:
    if (peer := ShuffleNet.if_installed()) is None:
        sys.exit("the peer needs OpenCV and ONNX Runtime")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while True:
        with direct.open(url) as answer:
            peer.judge(answer.read())
        print('{"event": "frame", "score": 0}', flush=True)
        time.sleep(interval)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
