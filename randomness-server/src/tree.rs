//! The Merkle tree over a schedule's public keys, from some leaf onwards.

use star_protocol::pin::{self, Node};

/// Earlier leaves cannot be computed once their seeds are gone. The path of the first leaf that
/// remains holds all that is needed of them: its siblings to the left.
#[derive(Clone)]
pub(crate) struct Tree {
    /// From the leaves up: the position of the first node held, and the nodes.
    levels: Vec<(usize, Vec<Node>)>,
}

impl Tree {
    /// `leaves` start at position `first`, and `path` is the path of that leaf. Only its length and
    /// its left siblings are used.
    pub(crate) fn new(mut first: usize, mut leaves: Vec<Node>, path: &[Node]) -> Self {
        leaves.resize((1 << path.len()) - first, [0; 32]);
        let (mut levels, mut nodes) = (Vec::new(), leaves);
        for sibling in path {
            if first % 2 == 1 {
                nodes.insert(0, *sibling);
                first -= 1;
            }
            let parents = nodes.as_chunks().0.iter().map(|[l, r]| pin::parent(l, r)).collect();
            levels.push((first, std::mem::replace(&mut nodes, parents)));
            first /= 2;
        }
        levels.push((0, nodes));
        Self { levels }
    }

    pub(crate) fn root(&self) -> Node {
        self.levels[self.levels.len() - 1].1[0]
    }

    pub(crate) fn path(&self, position: usize) -> Vec<Node> {
        let below_root = self.levels[..self.levels.len() - 1].iter().enumerate();
        below_root.map(|(level, (first, nodes))| nodes[((position >> level) ^ 1) - first]).collect()
    }
}
