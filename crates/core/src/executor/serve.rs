//! Answering a peer that [fetches](super::Fetch) this executor's blocks.

use super::Executor;
use crate::protocol::{BlockRequest, Piece};

impl Executor {
    /// Answers a peer. It blocks while it reads and encodes.
    pub fn serve(&self, request: &BlockRequest, should_compress: bool) -> Vec<Piece> {
        let mut pieces = Vec::new();
        if let Err(error) = self.fill_answer(request, should_compress, &mut pieces) {
            pieces.push(Piece::Lost(error));
        }
        pieces
    }

    /// Adds blocks to `pieces` until the request's quota is used up.
    fn fill_answer(
        &self,
        request: &BlockRequest,
        should_compress: bool,
        pieces: &mut Vec<Piece>,
    ) -> fatwood_shuffle::Result<()> {
        let mut room = request.quota;
        let mut already_sent = request.skip;
        let mut must_send_one = request.is_urgent;
        for &number in &request.outputs {
            let output = self.output(number)?;
            let positions = output.positions(request.reducers.clone());
            for position in positions.skip(already_sent) {
                let block = output.index()[position];
                let bytes = block.bytes as usize;
                if bytes > room && !must_send_one {
                    return Ok(());
                }
                must_send_one = false;
                room = room.saturating_sub(bytes);
                pieces.push(Piece::Block {
                    records: block.records,
                    packed: output.pack(position, should_compress)?,
                });
            }
            pieces.push(Piece::End);
            already_sent = 0;
        }
        Ok(())
    }
}
